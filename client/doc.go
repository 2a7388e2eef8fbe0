// Package client is the Go SDK of idraft. Make one [Client] per cluster and
// share it; everything here is safe for concurrent use.
//
// # Modes
//
// For a unique sequence the client holds a runway of IDs and refills it in the
// background, so [Sequence.Next] is one atomic add and keeps working through an
// outage until the runway ends. IDs still held at exit are never issued.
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
// # Failures
//
// The client finds the leader, and moves on from a dead or paused node until
// the call's context ends. The error then matches both [ids.ErrUnavailable] and
// the context's error, and its outcome is unknown. Refusals match the other
// values of [ids.Reason]; test for them with [errors.Is].
//
// Retries of one call on a gapless sequence share a request key, so they leave
// no gap. To recover a range after giving up or crashing, pass a key of your
// own to [Sequence.RangeWithKey].
package client
