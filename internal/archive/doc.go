// Package archive keeps a cluster's promise outside the cluster, so that it outlives the
// cluster's disks.
//
// An archive is a store with numbered records. A full record holds the whole state, and a
// record of changes what differs from the one before. Unlike a backup, a record also bounds
// the future: it holds a ceiling for every mark, and the FSM issues nothing past a ceiling
// until a record with a higher one is stored. The series of one period share a ceiling, which
// also covers those that are not born yet.
//
// # Storing a record
//
// The leader's [Writer] takes three steps, and a new leader finishes what it finds begun.
//
//  1. It commits a plan, with the record's number, a random nonce and the new ceilings.
//  2. It creates the record, only if that number is free. Then it lists the archive. The
//     record counts only if none has a higher number, since pruning frees old numbers.
//  3. It commits that the record is stored, which puts the new ceilings in force.
//
// # Taking over
//
// A restore creates the next record itself, as a takeover, and lists the archive in the same
// way. Only then does it [Read] the records below, and start every mark at its ceiling.
//
// Invariant: no value is issued by two clusters. A number goes to one record, and a cluster
// creates only the number after its own last. So a cluster that has been taken over can never
// store another record, and stays below the ceilings in the records under the takeover. The
// new cluster starts at those, and issues nothing until it has stored a record itself. No
// clock has a part in this.
//
// # Records that were never planned
//
// A record whose nonce the cluster does not know proves that the cluster has been replaced,
// put back or copied. The leader then halts it; see [Writer.Look].
//
// # Files
//
// record.go has the format, writer.go the three steps, reader.go the takeover and the reading
// of a state, and prune.go the retention. keeper.go is the leader's handle on the archive,
// and settings.go turns it on and off. schedule.go decides when to store a record, with the
// ceilings that planner.go, periods.go and workers.go choose.
package archive
