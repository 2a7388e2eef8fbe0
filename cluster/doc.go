// Package cluster runs Raft for one node: its stores, its transport, its identity, and its
// part in forming the cluster and keeping it led. It is part of the idraft server and not
// for import.
//
// # A node's life
//
// [Open] starts a node on its data directory. A new directory gets a random member ID,
// which is stored with the log and lost with it. A node whose disk was wiped therefore
// comes back as a different member, and cannot vote as the old one while lacking the old
// one's log.
//
// A new node is empty: it belongs to no cluster, runs no Raft and refuses all peers. It
// leaves that state once, by [Node.Bootstrap], [Node.Restore] or [Node.Join], which store
// the cluster's ID and start Raft. From then on Open starts Raft at once, and the FSM is
// rebuilt from the snapshot and the log.
//
// To stop without an outage, call [Node.Leave], which transfers the leadership, and then
// [Node.Close]. A node that cannot trust its disk stops by itself and closes all peer
// connections; [Node.Err] then says why and what to do.
//
// # Leaderships
//
// A [Leadership] is one period in which this node may act as leader. When Raft elects the
// node, it first commits an empty entry. Once that is applied, so is everything that earlier
// leaders committed, and the Leadership is passed to [Config.Lead]. A Leadership offers
// [Leadership.Commit] to change the state, [Leadership.Confirm] to prove that no later
// leader exists (Raft's ReadIndex), and [Leadership.Now] to read cluster time.
//
// A Leadership ends when Raft no longer names the node as leader, when a commit has an
// unknown outcome, or when the cluster halts. Whatever a leader keeps in memory must belong
// to one Leadership and be discarded with it.
//
// A leader writes an entry to its own log while its followers write it to theirs. Their
// acknowledgements are kept from Raft until the leader's write is synced, so an entry is never
// committed before the leader and a majority have it on disk. A leader that loses power may
// lack an entry that a follower has, but only an uncommitted one.
//
// # Failover
//
// Safety never depends on how or when an election starts. The mechanisms below only
// shorten the outage, and if one fails, Raft's own timers still run.
//
// When the leader's process is killed:
//
//  1. Its operating system closes its connections, and each follower's transport sees
//     that.
//  2. The follower calls the leader. If the call fails other than by a timeout, the
//     follower marks the leader's term as dead in its [Report].
//  3. It polls the other voters' reports until a majority has done the same. It gives the
//     rest a moment to join in.
//  4. Each picks the same candidate, the one of them with the most up-to-date log. That one
//     sends itself Raft's TimeoutNow, and starts an election without waiting for a timeout.
//
// When the leader is silent, because it is paused, cut off or its host is gone, only time
// tells it apart from a slow one:
//
//  1. A follower that has heard nothing for a quarter of its silence limit calls the leader.
//     That probe touches neither a disk nor Raft's main loop.
//  2. If it has still heard nothing at the limit, it marks the term as dead, and steps 3 and 4
//     above follow. Time in which its own process did not run is not counted.
//
// The limit is two fifths of the election timeout, at least 200 ms, and at least four times
// as long as probes have lately taken. An answer that comes after the limit raises it for many
// minutes. Once it passes the election timeout, Raft's timers come first, and hold an ordinary
// election with a pre-vote. They also do if too few voters take part: the first release
// suspects no silent leader. The old leader steps down when it has heard from no majority for
// an election timeout, or when it sees the higher term.
//
// When the leader's disk stalls, it still sends heartbeats, so no follower would start an
// election:
//
//  1. Once a write has lasted an election timeout, the leader asks the other voters for
//     test writes.
//  2. If a majority of the voters completes them throughout another election timeout, the
//     leader sends TimeoutNow to the one with the most up-to-date log.
//  3. Its own Raft cannot store the new term, and so cannot follow the winner. It learns of the
//     new leader from the others' reports, and forwards requests to it.
//  4. If the write lasts 10 seconds, the node stops.
//
// In each case the winner then commits its empty entry and starts a Leadership, which serves
// without waiting for the old leader. Every node's [View] changes, which redirects the
// requests that it forwards. An old leader that has not noticed can commit nothing and fails
// every Confirm. It can serve only the values that it had already reserved, which the new
// leader skips (see package alloc).
//
// # Membership
//
// Raft's configuration is the only table of members: each member's name, addresses and
// command version are packed into its Raft address.
//
// A new cluster starts from its founders. Each stores the same cluster ID, which is a
// digest of their member IDs. The first founder by name bootstraps Raft as its only voter,
// adds the others, and commits [fsm.Open]. Nothing is served before that entry.
//
// Members change one at a time. A new member joins as a learner (a Raft non-voter), and
// becomes a voter once it has caught up. A voter is removed only if a majority of the
// remaining voters is ready, and a leader transfers its leadership before it is removed.
// Every change can be retried on the next leader, which does what is left of it.
//
// # Disks that were put back
//
// Members watch each other for disks that have forgotten, by the rules of package witness.
// A gate before Raft keeps back the votes and entries that those rules forbid. A halted node
// passes none, so its log stays as evidence until [Node.PrepareResume] has merged it with the
// others, and [Node.Resume] has replaced them all with one snapshot. Copies of a member are
// turned away in the handshake of package peer.
//
// # Versions
//
// Each member advertises the newest command version that it understands, and a node stops
// at an entry that it does not understand. The leader polls the members' reports and
// writes a changed version into the configuration. [Node.Require] refuses a feature until
// the configuration shows that every member has it, so a cluster can be upgraded one node
// at a time. A node that lacks a version that the cluster has used cannot be added.
//
// Members of different releases talk to each other, so the peer calls and the JSON names
// in a Report never change.
//
// # Files
//
//	node.go        the Node, from Open to Close
//	raft.go        configuring and starting Raft, and the FSM as Raft sees it
//	leadership.go  the Leadership, and committing in it
//	overlap.go     writing the leader's log while the entry is replicated
//	quorum.go      the quorum round behind Confirm
//	clock.go       cluster time
//	view.go        who this node believes to be the leader
//	detector.go    suspecting that the leader is dead or silent
//	failover.go    the fast election, once a majority suspects it
//	stall.go       giving up the lead when the disk stalls
//	transfer.go    deliberate transfers of the leadership
//	bootstrap.go   forming, restoring and joining a cluster
//	membership.go  adding, updating and removing members
//	report.go      the calls between members, and the Report that they exchange
//	health.go      readiness, progress, and the leader's watch over its members
//	transport.go   Raft's connections and outgoing requests
//	inbound.go     corrections to the requests that Raft receives
//	watch.go       exchanging statements with the other members, and storing what they show
//	start.go       the wait of a node that may have been put back
//	gate.go        keeping from Raft what a starting, rewound or halted node must not do
//	standing.go    the halt, the alarm and the requirement of tokens, as others see them
//	copy.go        stopping a node that is a copy
//	survey.go      who takes part in a resume
//	resume.go      ending a halt
//	archive*.go    the archive as a node sees it
//	takeover.go    restoring and adopting from the archive
//	backup.go      backups of a running or a stopped node
//	metrics.go     Prometheus metrics
package cluster
