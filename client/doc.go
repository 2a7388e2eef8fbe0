// Package client is the Go SDK of idraft. Make one [Client] per cluster and
// share it; everything here is safe for concurrent use.
//
// # Modes
//
// For a unique sequence the client holds a buffer of IDs and refills it in the
// background, so [Sequence.Next] is one atomic add and keeps working through an
// outage until the buffer is used up. IDs still held at exit are never issued.
//
// Ordered and gapless sequences are never buffered. Concurrent calls share one
// message, and a lone call is sent at once.
//
// # Kinds
//
// Scrambled IDs are buffered like a unique counter's. Snowflake IDs are minted
// in this process, on a worker that the client leases, renews and releases by
// itself. UUIDs, and IDs with their prefix and width, come from [Sequence.NextText].
//
// # Series, formats and shards
//
// [Sequence.Scope] and [Sequence.On] choose one series of a sequence that is scoped or
// resets. Each such handle has its own buffer, which is dropped when its period ends by
// the client's clock. Formats and shard keys are applied in this process, so all the keys
// of [Sequence.NextSharded] share one buffer or lease. [Sequence.Issue] takes every
// option, and also returns the period.
//
// # Failures
//
// The client finds the leader, and moves on from a dead or paused node until
// the call's context ends. The error then matches both [ids.ErrUnavailable] and
// the context's error, and its outcome is unknown. Refusals match the other
// values of [ids.Reason]; test for them with [errors.Is]. A refusal describes the
// call's last attempt: an earlier one may have been granted IDs, which stay unused.
//
// Retries of one call on a gapless sequence share a request key, so they leave
// no gap. To recover a range after any error or a crash, pass a key of your
// own to [Sequence.RangeWithKey].
//
// # How the client works
//
// The remaining sections describe the implementation. Using the client does not
// require them.
//
// One attempt to call a node ends in one of three ways. A reply grants what was
// asked for. A refusal gives any reason but [ids.ErrUnavailable], and means that
// the leader turned the request down. A failure is a timeout, a broken connection or
// ErrUnavailable, and leaves the outcome unknown: the cluster may have acted on the
// request, and only the reply was lost. A malformed reply is a final error, like a
// refusal.
//
// A handle fetches its sequence's definition on first use. The kind and mode then
// decide where its IDs come from: a buffer, a request for each call, or a
// Snowflake generator.
//
// # The runway
//
// The buffer of a unique sequence is a queue of ranges that the cluster has granted
// to this client alone. The runway is the size that the buffer aims for: the number of
// IDs that recent demand would use in [Config.Runway]. It is at most 1/128 of
// what the sequence has left. Without demand it is the range size, or 1/1024 of what is
// left if that is less. The buffer fetches the max again when a refill suggests that it
// has changed.
//
// The lowest IDs, an eighth of the runway, form the open block, from which Next claims
// one with an atomic add. The caller that finds the block used up takes a lock, seals
// the block, records the demand and opens the next block.
//
// When the buffer falls below seven eighths of the runway, a background refill tops it
// up. A refill that fails is repeated until the cluster answers, and callers notice
// nothing until the buffer has too few IDs for them.
//
// # Periods
//
// A reply names its period and the moment at which that ends. A buffer holds one period,
// and compares that moment with the clock on every call. If a refill brings a period that
// has ended by the client's clock, the client asks for the next one by date. A handle with
// a date buffers only while its period lasts, and otherwise asks the cluster for each call.
//
// Without demand, the runway of a scope is 16 IDs instead of the range size.
//
// # Batches
//
// Every request for a range, refills included, goes through the batcher. It has one
// message in flight, on a stream to the current node. The calls that arrive
// meanwhile form the next batch, so a call is only ever answered by a message sent
// after it began, as ordered sequences require.
//
// A message holds several requests. Adjacent calls for a small, exact count of the
// same sequence are merged into one request for their total, and the range granted
// is divided among them. Refills and calls with a request key, which include all
// gapless calls, have a request each.
//
// # Retries of a batch
//
// A call is retried until it has an answer or its caller gives up. What is sent
// again depends on the error:
//
//   - After a failure of the whole message, all its calls are retried on the next
//     node. If only some requests were answered with ErrUnavailable, only their
//     calls are.
//   - A node refuses a request that is denied or over the rate by itself. So a refusal
//     of the whole message, as when the node is overloaded, goes to all its calls. Only
//     a node of the first release refuses a message for one request; its calls are
//     then retried on the same node, each in a message of its own.
//   - If a merged request is refused, the cause may be one of its calls or their
//     total count. Its calls are retried on the same node, each as its own request.
//   - If a gapless call whose key the client generated is itself refused with
//     ErrLimit after an earlier failure, that counts as another failure. The earlier
//     attempt may have been granted, and no one else knows the key that recovers its
//     range.
//   - Any other refusal is returned to the caller.
//
// No retry can repeat an ID. A failed attempt may have been granted a range, but the
// client never uses it: a stream is closed after a timeout or an error, so a late reply
// is never read. The retry gets a new range, and the lost one is a gap, which unique and
// ordered sequences allow. On a gapless sequence every attempt carries the same key, and
// the cluster answers a repeated key with the range that it granted the first time.
//
// Each request also tells the cluster the position just past the highest range that the
// handle has received, and its period. The cluster and the client both check new ranges of
// that period against it, and report one that begins below it as [ids.ErrBackwards].
//
// # Failover
//
// All calls go to one current node, initially the first of [Config.Endpoints]. Any
// node will do, since followers forward to the leader. After a failure the next
// listed node becomes current, in a circle.
//
// A dead node fails at once, but one that is paused or cut off only stays silent, as a
// slow one does. The detector tells them apart while the attempt goes on:
//
//  1. When a reply is late, it pings the node with a read that needs the leader and a
//     quorum round. If the node answers, it is only slow, and is pinged again later.
//  2. If the ping is late too, it pings the other nodes in turn. A follower holds that
//     ping until there is a leader that answers.
//  3. If one of them answers and the first node still does not, the attempt has failed,
//     and the node that answered becomes current.
//
// Late means four times the smoothed latency, and at least 50 ms. A call never has
// two attempts in flight.
//
// Each attempt also has a timeout. It starts at one second and doubles, up to eight, if
// several attempts time out. When all nodes in turn have failed quickly, the client
// pauses for 5 to 50 ms before the next round.
//
// A follower's reply names the leader, and the client moves there to save a hop. If
// that node is listed and has not failed, it moves at once. Otherwise a probe in the
// background must first show that the node is reachable and belongs to the same
// cluster. Hints to a node that has just failed are ignored for a while, because
// followers go on naming a dead leader until they have elected another.
//
// # The life of a Snowflake lease
//
// A lease gives its holder the sole use of one worker for a span of ticks. The
// generator of a sequence mints only within that span, whatever its clock says, and
// the cluster gives the worker's next holder only later ticks. So uniqueness does
// not depend on any of the steps below happening in time. Callers only mint and
// wait; a goroutine, the renewer, makes the calls to the cluster.
//
// Acquire: the first caller finds no lease, starts the renewer and waits for it. The
// first lease is short, about ten seconds.
//
// Renew: when a quarter of the lease has passed, the renewer extends it while callers
// go on minting. Each renewal is longer, up to the sequence's horizon. After an
// error the renewer keeps the lease and tries again, with a growing pause. The
// exception is [ids.ErrConflict]: the worker has gone to another holder or is no
// longer among the sequence's, or the lease lies ahead of cluster time. The renewer
// then acquires another lease, switches to it, and releases the old one.
//
// Expire: if no renewal succeeds in time, minting stops at the end of the lease.
// Callers then wait for the renewer's attempts, until one succeeds, one is refused
// or their deadline passes. The renewer still tries to renew first, because an
// expired lease can be extended as long as its worker has not gone to another holder.
//
// Release: on [Client.Close], or after a whole horizon without a call, the generator
// first stops minting and then reports the last tick that it used. The worker can be
// leased again from the next tick on. If the release is lost, the lease expires.
//
// Unknown outcome: an acquisition carries a random request ID, which is kept until
// the cluster has answered, so a retry finds the same lease instead of taking a
// second worker. A renewal is safe to repeat, and until its reply arrives the
// generator keeps to the end of the lease that it knows. A repeated release does
// nothing.
//
// # Files
//
//   - client.go: Client and Config.
//   - sequence.go: the handle, its scope and date, and ranges.
//   - next.go: the methods that list IDs, and the choice of their source.
//   - ledger.go: voiding and looking up numbers.
//   - handles.go: one handle for each name, scope and date.
//   - definition.go: the fetch of a definition, which a sequence's handles share.
//   - period.go: refills at the turn of a period, and what a handle has seen of each.
//   - buffer.go: the buffered IDs and the open block.
//   - refill.go: the size of the runway, and the refills.
//   - batcher.go: the loop that sends batches and decides what to retry.
//   - call.go: one call in a batch, the merging of calls, and the checks of a grant.
//   - failover.go: which errors are failures, the timeouts and pauses, and the retry
//     loop of unary calls.
//   - detector.go: the pings that tell a silent node from a slow one.
//   - router.go: the current node, leader hints and probes.
//   - node.go: the connection and the stream to one node.
//   - snowflake.go: the generator.
//   - lease.go: the renewer and the lease RPCs.
//   - firstrelease.go: what nodes of the first release need.
//   - tasks.go: background goroutines, and waiting for a request that callers share.
package client
