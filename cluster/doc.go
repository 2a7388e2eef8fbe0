// Package cluster runs Raft for one node: its stores, its transport, its
// identity and its part in forming and keeping the cluster. It is part of the
// idraft server and not for import.
//
// What it offers upwards is the [Term]: one stretch of leadership, in which
// commands can be committed and leadership confirmed. Whatever a leader keeps
// in memory must belong to one Term and be dropped with it.
package cluster
