// Package witness holds the rules by which members watch each other for disks that were
// put back. It does no I/O: package cluster carries the statements and stores the memory.
//
// Raft trusts every disk to remember. A member that runs on an older copy of its disk
// breaks that trust, and can help to elect a leader that lacks committed entries. A false
// halt stops everything that inserts, so each rule here acts on proof.
//
// # Statements
//
// Each member has a [Witness]. Any two members exchange a [Statement] twice a second, and
// also before one of them follows the other in a new term. A statement holds only facts
// that can never become false while disks keep what they have synced:
//
//   - the sender's [History]: who led each term, and which of its entries are committed;
//   - a committed entry that the sender has stored;
//   - a committed entry that the receiver once said it had stored.
//
// So a statement that is late, repeated or out of order can prove nothing wrongly.
//
// # What follows from them
//
//  1. No member votes for a candidate, itself included, that lacks an entry which it has
//     heard is committed. In a healthy cluster such a candidate would lose anyway.
//  2. A member that lacks an entry which it once stored is rewound. It does not vote. It
//     follows only a leader that proves to have a majority without it, and votes again once
//     that leader has caught it up.
//  3. A member that has just started may be rewound without knowing. It behaves as if it
//     were, until the others have had their say or a leader has given it that proof.
//  4. If two histories contradict each other, IDs may have been issued twice, and the cluster
//     halts. A [Halt] travels in statements, and survives restarts.
//
// # Epochs
//
// A resume merges the members' states into one snapshot, and begins a new [Epoch]. All that
// was remembered of the logs is dropped, since it describes histories that have ended. A
// member that hears of a later epoch enters it. By rule 1 only a member with the snapshot
// can then be elected, and Raft sends it to the rest. A member whose committed entries did
// not go into the snapshot halts the new epoch too, so that no evidence is passed over.
//
// # Older releases
//
// A member of the first release makes no statements. Nothing is known of it, and nothing is
// concluded. None of this enters the Raft log, so an upgrade can be taken back. For the
// same reason the two [Notices] travel in statements. The JSON names here never change.
package witness
