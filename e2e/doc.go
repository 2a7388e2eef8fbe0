// Package e2e tests idraft from outside: real processes of the built binary,
// real TCP, real signals. It has no code but its tests. What depends on timers or on
// single messages is tested in virtual time, in chaos/sim.
//
// The files named harness_*_test.go are what the tests share. A test starts a
// cluster, puts a load on it, injects a fault, and lets the load check the promises:
//
//	c := startCluster(t, 3)
//	l := c.startLoad()
//	c.leader().kill()
//	l.finish()
//
// Tests wait for conditions and never for time to pass. A test that fails prints
// the end of each node's log. Under -race the nodes are built with it too.
package e2e
