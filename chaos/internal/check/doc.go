// Package check has the checkers: it tests a history against idraft's promises.
//
// A rule reports only what no correct cluster could have done. If the history cannot
// settle a question, or holds too little to mean anything, the verdict is inconclusive
// instead.
//
// # Requests and grants
//
// A general linearizability checker searches for an order of the operations. Here the
// IDs themselves give the order, so every rule is one pass over sorted ranges, and the
// cost is n log n however many calls overlap.
//
// A request is one call without a key, or all the calls that share a request key. A
// grant is a range that a request received, counted once however often its key fetched
// it. The cluster made the grant at some time between the start of the request's first
// call and the end of the first call to return the range. That first call counts even
// if it failed or was indeterminate, since it may be the one that took effect.
// sequence.go builds the grants.
//
// # Rules for every sequence (unique.go)
//
// idraft promises never to issue an ID twice.
//
//   - no-overlap: no ID is in two grants. This is the promise itself.
//   - well-formed: a range is not empty and holds only values of its sequence, and no
//     call gets an answer that is impossible for it. The other rules compute with
//     positions, and rely on this.
//   - backwards: no client is told that the cluster is behind a position that the
//     client has seen. A mark never falls, so that answer means that the cluster has
//     lost history and is ready to repeat IDs.
//   - one-holder: each tick of a Snowflake worker is used by one holder. Leases of a
//     worker never overlap, and two holders that share a tick avoid a duplicate only by
//     luck. So this rule finds a broken lease sooner than no-overlap does.
//
// # Rules of order (order.go)
//
// Ordered and gapless sequences promise linearizability. Calls that overlap in time may
// get their IDs in either order.
//
//   - real-time-order: a request that starts after another has returned gets higher
//     IDs. A deposed leader that serves from its old window breaks this rule without
//     repeating an ID.
//   - advance: a request that starts after an advance has succeeded gets IDs no lower
//     than the advance's target. The leader must discard the lower part of its window
//     before it acknowledges the advance.
//   - rising: real-time order holds among the Next calls of one Go client, in every
//     mode, since a client uses its ranges in order. Scrambled IDs, Snowflake IDs that
//     nodes mint, and the clock policy "bits" make no such promise.
//
// # Rules for gapless sequences (gapless.go)
//
// A gapless sequence promises that every value goes to a request, and that a caller who
// missed the answer can fetch it again with the request key.
//
//   - same-answer: all successful calls with one key get the same range. Otherwise a
//     retry would use up values that nobody accounts for.
//   - no-hole: every value below the highest grant was granted, or skipped by an
//     advance. If some request never got an answer, a hole may be its range, so the
//     verdict is then inconclusive.
//
// A restore loses what happened after its backup or the archive's last record, and a
// resume may lose what happened after the copies that were put back. These two rules
// excuse exactly that loss. No rule excuses a repeated ID.
//
// # Rules for series and shards (series.go)
//
// The rules above hold within each series: one scope in one period.
//
//   - right-period: a request with a date gets the period of that date.
//   - stays-closed: once a period has been refused as closed, no new ordered or gapless
//     request gets it or an earlier one. Its marks are dropped, so it would start again.
//   - today-open: no clock makes the cluster close the period of the true date.
//   - period-ended: a buffering client hands out no number of a period that has ended by
//     its own clock.
//   - distinct-text: no two grants begin with the same formatted ID, whatever their series.
//   - shard: an ID equals its shard key modulo the shards, and each block of a sharded
//     counter gives one ID.
//
// # Rules for a ledger (ledger.go)
//
//   - ledger: at the end it holds every granted number with its key and note, void where
//     it was voided. The rows of a series leave out no number, and a skipped span needs
//     an advance or a recovery.
//   - void: a key whose number was voided gets it no more, and no other is refused as void.
//
// # Rules for the nodes (nodes.go)
//
// A connected majority with working disks must serve, and the FSM is deterministic.
//
//   - incident: no node panics, exits by itself or refuses to start again, and no
//     token gets past its share or its revocation.
//   - progress: after the faults are healed, every node serves.
//   - equal-state: after the load has stopped, all nodes have the same state hash.
//
// # Rules for disks that were put back (rewind.go)
//
// Evidence of lost history is never passed over, and nothing else halts a cluster.
//
//   - noticed: once a member with the evidence is reachable, a member that was put back
//     reports it. If a majority was put back, every node halts.
//   - halted: from the halt to the resume, only buffered clients get IDs.
//   - false-alarm: at no other time does a member say that it is rewound or halted, and
//     none is ever turned away as a copy.
//   - equal-state also holds after each resume.
//
// # Rules for a recovery from the archive (takeover.go)
//
// The calls to a replaced site and to its standby are one history, so the rules for every
// sequence hold across both. The rules of order bind the standby to all that the old site
// has answered, but not the old site to the standby, of which it cannot know.
//
//   - noticed: a cluster that can read a record which it never planned halts.
//   - halted: it then issues nothing. One whose disks were all put back issues nothing
//     from its start to its adoption.
//   - held: a recovered cluster grants no new gapless request until it is given the next
//     ID from the books, and holds a sequence at no other time. With series, that is so
//     after a restore or a resume too.
//   - backwards excuses a client that may have seen a gapless range which the books lack,
//     because its caller had given up.
//
// # Inconclusive runs (inconclusive.go)
//
// A cluster that issues nothing breaks no rule about IDs, and one that meets no fault
// proves little. So a valid run also needs enough successes of each mode and kind,
// faults that took effect, a failover, a snapshot transfer, a Snowflake worker that changed
// hands, and what coverage.go asks of periods, shards and the ledger.
// result.go has the verdict and its JSON form.
package check
