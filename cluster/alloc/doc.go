// Package alloc hands out IDs on the leader. It is part of the idraft server and not for
// import.
//
// # Windows
//
// The replicated state keeps a mark for each sequence: the count of its values that have
// been reserved. The leader commits an [fsm.Reserve], which raises the mark and returns
// the positions that the mark passed over. Those positions are the leader's window. It
// cuts ranges from the window in memory, with no disk or network on the path of a request.
//
// A window holds about three seconds of recent demand, and is extended in the background
// when half of that is used. A request that does not fit waits for the next extension, and
// later requests for that sequence wait behind it.
//
// # Small sequences
//
// A window is lost in a failover and a client's buffer in a restart, so each holds only a
// share of the values left, down to none. A request with no count gets a short last range.
// An exact count is never shortened.
//
// # Why no ID repeats across terms
//
//  1. A mark only rises, so the FSM returns each position to at most one log entry.
//  2. A window starts empty, and gains positions only from the result of an entry that its
//     own [cluster.Leadership] committed.
//  3. Within a window, the position of the next value only rises.
//  4. All windows belong to one [Leader], which is discarded when its Leadership ends. The
//     unused values are skipped for good.
//
// None of this depends on a clock, or on a leader knowing that it has been replaced. A
// deposed leader may still serve from its window, but the new leader's windows lie above
// it.
//
// # Series
//
// A sequence that resets or is scoped has a mark for each series, and a window for each that is
// in use. The leader picks a request's period from cluster time or from the caller's date. The
// windows of series are bounded in number and may be evicted, which skips their values as a
// failover would. They reserve ahead only for demand that they have seen, so a quiet series
// loses nothing. In the background, the leader has the FSM close old periods.
//
// # Group commit
//
// The leader has one log entry in flight at a time. Commands that arrive meanwhile, from
// any caller and for any sequence, go into the next entry together. A lone command is
// proposed at once, and under load many share one disk sync. One goroutine passes the
// results on in log order, so a window sees its extensions, raises and deletion in the
// order in which the FSM applied them.
//
// If a commit fails, its entry may or may not be in the log. The Leadership then ends, and
// every waiting caller gets [ids.ErrUnavailable] and should retry on the next leader.
//
// # Chores
//
// Dropping expired request keys, closed series and trimmed ledger rows goes through the same log
// as the callers' commands. The leader commits one small entry of such work at a time, and then
// rests, so that a caller waits for at most one.
//
// # The three modes
//
//   - Unique: the range is cut from the window. IDs never repeat, but a deposed leader may
//     hand out lower IDs after its successor has handed out higher ones. A retry gets a
//     new range.
//   - Ordered: the leader first confirms with a quorum round ([cluster.Leadership.Confirm])
//     that it has not been replaced, and then cuts the range from the window. A request that
//     starts after another has finished therefore gets higher IDs.
//   - Gapless: no values are reserved ahead, since a failover would skip them. Each
//     request is committed as an [fsm.Grant] with the caller's key, and the FSM picks the
//     range and remembers it under that key. A retry with the same key gets the same range
//     from any leader.
//
// In every mode, a refusal that depends on the state, such as "not found" or "exhausted",
// is sent only after the leadership has been confirmed, because a deposed leader's state
// may be stale.
//
// # Leases
//
// A Snowflake sequence has no positions to reserve. A client leases one of its workers for
// a span of ticks, and mints IDs by itself within that span. Leases live in the FSM alone,
// so they survive a failover. To acquire or renew one, the leader stamps the command with
// cluster time ([cluster.Leadership.Now]), commits it, and returns the lease that the FSM
// granted. A renewal moves the end of the lease forward. It is refused with
// [ids.ErrConflict] if the lease has ended, if its worker is no longer among the
// sequence's, or if it lies ahead of a cluster time that has stepped back. The holder must
// then acquire a new lease. Every lease of a worker starts above the ticks that earlier
// holders could use, so a wrong clock can waste workers but cannot repeat an ID.
//
// For callers that cannot mint, such as HTTP and Redis clients, the leader holds a lease
// of its own and mints on their behalf.
//
// # Files
//
//	alloc.go      the Allocator, and the Leader that it makes for each Leadership
//	window.go     the window of one sequence
//	traits.go     what windows share, so that each is small
//	table.go      the windows, by name
//	series.go     the choice of a series, and the windows of series
//	periods.go    the choice of a period, and closing old ones
//	demand.go     how many values a window reserves ahead, and how many a refill gets
//	describe.go   the definition as a client should use it
//	last.go       the short last range of a gapless sequence
//	queue.go      group commit
//	chores.go     the pace of expiry, closing and trimming
//	ranges.go     the path of a batch of range requests, in all three modes
//	gapless.go    grants, which need no window
//	ceiling.go    the wait at an archive's ceiling
//	draw.go       the call of the Java and Python SDKs
//	list.go       requests for finished IDs of any kind
//	leases.go     Snowflake leases, and minting on the leader
//	sequences.go  reading and changing sequences
//	ledger.go     voiding numbers and trimming ledgers
//	shares.go     when the shares of tokens begin
//	unasked.go    when the savings on request keys begin
package alloc
