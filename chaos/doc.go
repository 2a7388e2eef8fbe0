// Package chaos tests idraft's promises from outside. It runs real nodes under load and
// faults, records every call, and checks the record. It is part of the idraft command
// and not for import.
//
// # The parts
//
// The design follows Jepsen. Each part is a package under internal:
//
//   - rig runs the nodes as child processes, with proxies between them, so that it can
//     kill, pause, partition and copy them, and interfere with their disks and clocks.
//   - storelink puts faults between a node and the store of its archive.
//   - workload has the generators and the clients: many goroutines that choose random
//     operations and send them through the Go client, gRPC, HTTP and Redis.
//   - nemesis derives a schedule of faults from the seed, and starts and heals each
//     fault through the rig.
//   - history stores each operation with its start, its end and its outcome: ok, failed
//     or indeterminate. It also stores the faults and the nodes' final states.
//   - check has the checkers, which turn a history into a verdict.
//   - report draws the history and the verdict as an HTML page.
//
// The checkers and the report read only the history, so [Check] can repeat them on a
// saved run. The simulation, in package sim, uses the same workload and checkers in
// virtual time.
//
// # A run
//
// [Run] goes through these steps:
//
//   - It starts a cluster, creates the workload's sequences and starts the clients. A
//     monitor polls every node to record which one leads, and to let the nemesis aim at
//     the leader.
//   - The nemesis causes faults for Config.Duration, and then heals them all. If one
//     must halt the cluster, the nemesis also resumes it.
//   - If no follower has needed a snapshot from the leader yet, the run keeps one down
//     until it does, so that every run tests that path.
//   - The load stops. The run takes an ID of every sequence through every node, to show
//     that each node serves again.
//   - It retries every gapless request that never got an answer. Such a request may
//     have been granted a range, which would otherwise look like a hole.
//   - It waits until all nodes report the same hash of their state.
//   - It saves the history, checks it, and writes result.json and report.html.
//
// The verdict is a violation if the history breaks a rule. It is inconclusive if it
// breaks none but shows too little, for instance because no fault took effect.
// Otherwise it is valid.
//
// # Variants
//
// A drill (Config.Drill) replaces the nemesis with one disaster. [BackupDrill] saves a
// backup, lets the load go on, wipes every node and restores the backup. [StandbyDrill]
// restores a second site from the archive while the first runs on, and loads both.
// [AdoptDrill] puts back every disk, and adopts the cluster once the archive has halted it.
//
// On an external cluster (Config.Client lists endpoints) the user causes the faults.
// The run only loads the cluster, does not compare the nodes' states, and deletes its
// sequences at the end.
//
// # Files
//
// chaos.go has the API, runner.go the steps of a run, drill.go and archive_drills.go
// the drills, and monitor.go the polling of the nodes' status. docs/chaos.md is the user's guide.
package chaos
