// Package workload loads a cluster through many real clients, and records every call in
// a history. It works on sequences of its own.
//
// A caller is a goroutine that repeatedly picks a random operation, sends it through a
// client, and records the outcome: Jepsen's generator and client in one. Each caller
// has its own stream of random numbers, derived from the seed. Callers do not act on
// wrong answers. They record them, and leave them to the checkers.
//
// The callers differ so as to reach different bugs. Some use the Go client, which
// batches and reports the highest position that it has seen, and some use plain gRPC
// stubs, which do neither. Some follow the leader, and some are pinned to one node, so
// that they go on calling a leader that has been deposed.
//
// A gapless request without an answer may still have been granted. It stays open until
// some caller retries its key and gets the range, so that the checkers can tell a lost
// answer from a hole.
//
// # Files
//
//   - workload.go: the life of a Workload, from [New] to [Workload.Close].
//   - sequences.go: the sequences of a run, and their roles.
//   - callers.go: which callers there are, their clients, and how outcomes are
//     classified.
//   - ranges.go: callers that take ranges, and the retries of request keys.
//   - next.go: callers that take single IDs and lists.
//   - snowflake.go: holders of Snowflake leases, well-behaved and not.
//   - series.go: callers of series, with scopes and dates. books.go: how they go on after a
//     recovery. ledger.go: voids, and the listing of the ledger at the end.
//   - shards.go: callers with shard keys.
//   - shares.go: tenants, whose tokens have small shares and are soon revoked.
//   - fronts.go, http.go, redis.go: callers of the HTTP and Redis fronts, on the nodes
//     and on an agent.
//   - admin.go: creating, advancing and deleting sequences, and an operator's steps
//     around a restore or a resume.
//   - archive.go: sequences that reach their ceilings, the load on a standby site, and the
//     books from which gapless sequences go on.
//   - gate.go: keeping the callers away from the nodes for a while.
//   - probes.go: the few calls that go to copies of nodes, or to a cluster whose history
//     has forked.
//   - finish.go: the last calls, after the faults are healed.
package workload
