// Package operate holds the procedures that an operator runs against several nodes
// at once. They keep no state of their own. Each reads the nodes' status and does
// the steps that are still missing, so it can be interrupted and run again.
//
// # Forming a cluster
//
// An empty node runs no Raft until it is told which cluster it belongs to. [Init]
// sends every node the same list of founders in a Found call: first as a dry run, so
// that no node is changed unless all would accept, and then for real. The cluster's
// identity is a digest of the founders' identities. A second run therefore resumes
// the first, while a run that includes a wiped node is refused.
//
// # Restoring a backup
//
// [Restore] forms a new cluster in the same way, except that the first founder by
// name receives the backup as its initial state. The old cluster may have issued IDs
// after the backup was made, so each sequence's mark is raised by a skip on the way.
// The backup and the skips are part of the new cluster's identity, so only the same
// command can resume an interrupted restore. [RestoreWith] first looks for an old
// cluster that still answers, and for clocks that disagree.
//
// # Resuming a halted cluster
//
// [Resume] is a restore in place. One node merges the states of all members into a backup
// (PrepareResume). The skips are added here, as for a restore, and the result goes back to
// that node (Resume), which accepts it only if the members' logs have not changed since.
//
// # Recovering from an archive
//
// [RestoreArchive] and [AdoptArchive] are a restore and a resume whose state a node reads
// from the archive, with every mark at its ceiling. Each reads it twice. The first reading
// changes nothing, and serves to find bad input. The second follows the takeover, which
// stops the ceilings from rising, so only its state is safe to go on from.
//
// # Changing members
//
// [AddMember] first tells the empty node the cluster's identity (Join), and then has
// the leader add it (AddMember), as a learner until it has caught up. [ReplaceMember]
// also names the member that the leader is to remove.
//
// # Files
//
//	nodes.go    connections to single nodes, and Init
//	status.go   asking one node, or all, for the cluster's status
//	query.go    other calls that only read, such as the lists of sequences and tokens
//	ledger.go   listing and trimming a ledger
//	member.go   adding, replacing and removing members, and leadership transfer
//	notices.go  clearing the alarm, and opening a cluster that requires tokens
//	backup.go   saving and reading a backup file
//	warnings.go the precautions before a restore
//	skips.go    suggesting skips, and checking them against a backup
//	restore.go  sending a backup to empty nodes
//	resume.go   ending a halt
//	archive.go  turning the archive on and off
//	takeover.go restoring from an archive, and adopting one
//	patient.go  calls that wait for a store
//	transfer.go streams that carry a whole state
package operate
