// Package fsm is idraft's replicated state: commands in, results out. It is
// part of the idraft server and not for import.
//
// It promises that a mark never falls, and that equal logs give equal states
// and results: it reads no clock, no randomness and no network. The caller
// validates users' text before proposing it, because what counts as printable
// changes with the Go release.
//
// The bbolt file is a cache, made anew from snapshot and log at every start.
// That is why it need not be synced, and why replay never meets old state.
package fsm
