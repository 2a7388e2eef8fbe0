// Package fsm is idraft's replicated state machine. It is part of the idraft server
// and not for import.
//
// Raft hands every member the same log. Each log entry is an [Entry] with a list of
// commands, and applying a [Command] changes some records and gives a [Result].
//
// # Marks only rise
//
// The record of a sequence holds its mark: how many of its values have been reserved.
// Every command that gives values away returns the positions between the old mark and
// the new one, so no two commands return the same position.
//
//   - [Reserve] gives the leader a window, from which it answers requests in memory.
//   - [Grant] gives one range of a gapless sequence to a request key, and keeps the
//     pair. A retry with that key gets the same range and does not move the mark.
//   - [Raise] and [Import] move the mark without giving values to anyone.
//   - [Delete] leaves a tombstone with the definition and the mark, so that a sequence
//     which is created again goes on where it stopped.
//
// # Series
//
// A sequence that resets or is scoped has a mark for each series, and those commands then name
// one. A series gets its record at its first use. [ClosePeriods] raises the sequence's floor, and
// drops the records below it; no command is accepted for such a period again.
//
// # Ledgers
//
// A gapless sequence may keep a ledger. The [Grant] that takes a number also writes its row, so
// there is never one without the other. No row is evicted: a full ledger refuses new grants.
//
// # Leases
//
// A Snowflake sequence has a mark for each worker, counted in ticks of time. [Acquire]
// leases a worker from a tick at or above that mark. [Renew] moves the end of the lease
// later, if it is still the worker's current one. A lease is over when its holder sends
// [Release], or when it has run out and another Acquire takes the worker. Either moves
// the mark past every tick that the holder can have used. Uniqueness does not depend on
// the holders' clocks, only on their keeping two rules: mint only within the lease, and
// stop before releasing it (ids/minter.go).
//
// # Shares
//
// A lease and a request key have an [Owner]: a token, or the anonymous callers. [Acquire] and
// [Grant] refuse an owner that has reached its [Share], but never a retry. Uniqueness does not
// depend on shares.
//
// # Ceilings
//
// With an archive, each mark has a ceiling that [Reserve] does not pass, and each worker one
// that no lease passes. [LiftCeiling] and [CoverWorkers] raise them, [PlanRecord] names the
// record that will hold the new ones, and only [ConfirmRecord] puts those in force. Package
// archive does what lies between. [AtCeilings] turns a record into a state that lies past all
// that its cluster can issue.
//
// # Determinism
//
// Equal logs give equal states and results. The package reads no clock, no randomness and
// no network: the leader puts times and random IDs into the entry. The leader also
// validates users' text, because what counts as printable changes with the Go release.
//
// # Versions
//
// Members of different releases share one log during an upgrade. Each entry begins with
// the lowest [Version] that can apply it, which [Needs] works out from the commands and
// the optional fields that they use. The leader proposes an entry only if every member
// understands that version, and a member that meets a newer one stops. As long as nobody
// uses a new feature, every stored byte stays as the older release would write it, so
// the upgrade can be taken back.
//
// # Storage
//
// The bbolt file is a cache, which every start rebuilds from the snapshot and the log.
// It therefore needs no fsync, and replaying the log never meets old state. bbolt does not
// checksum its data, so each record carries its own checksum. The latest changes to request keys
// wait in a bounded buffer, so that keys in any order reach the file a page at a time.
//
// # Files
//
//	fsm.go, entry.go, txn.go       apply entries, define them, and read and write records
//	codec.go, version.go           the encoding and the versions
//	sequence.go, usage.go          the record of a sequence, and its rate
//	definition.go, import.go       the commands that create and change sequences
//	unused.go                      when a deletion frees a name
//	mark.go, gapless.go, lease.go  the commands that give values away
//	key_digest.go                  how a long request key is stored
//	grant_run.go, key_buffer.go    what makes a grant cheap to apply
//	drops.go                       how much a command would drop
//	series.go, period.go           the marks of series, and the floor
//	dated.go                       which series a Redis key stands for
//	ledger*.go                     the rows of a ledger
//	token.go, share*.go            tokens, and the shares of their owners
//	snapshot.go, backup.go         Raft's snapshots, and backups
//	restore*.go                    turn a backup into a new cluster's state
//	merge*.go                      join the states of a halted cluster's members
//	books.go, hold.go              the next numbers of gapless sequences after a recovery
//	archive.go, changes.go         the steps of a record, and what it holds
//	ceiling.go                     the ceilings
package fsm
