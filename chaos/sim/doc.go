// Package sim tests whole clusters in virtual time. It has no code but its tests.
//
// Production nodes and Go clients run in one process under testing/synctest. Only
// the network, the syncing of the disk and the wall clock are replaced, so a test
// can lose one chosen message, stall a disk or cut the power, and wait out any
// timer at no cost. Time moves only while every goroutine waits, so a bound in
// virtual time holds however busy the machine is.
//
// A test reads as a scenario:
//
//	simulate(t, func(sim *simulation) {
//		sim.form(3)
//		sim.leader().kill()
//		sim.within(100*time.Millisecond, "the failover", func() { sim.next("gapless") })
//	})
//
// TestSweep loses each message of a procedure in turn, TestSeeds mixes random faults
// under the chaos suite's load and checkers, and TestRandomRewinds puts back random
// disks. The tests named TestRandomArchive… do the like to a cluster with an archive.
// docs/chaos.md has their flags.
//
// The files named harness_*_test.go are what the tests share: the simulation with its
// trace, the steps that form and use a cluster, a node, a node's disk, the decoding of
// messages, the nemesis and the load of TestSeeds, putting back disks, and the archive.
package sim
