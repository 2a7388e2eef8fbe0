// Package apply makes a cluster's sequences match a YAML file.
//
// [Read] checks the file alone, [File.Plan] compares it with the cluster, and [Plan.Run] makes the
// changes. Each reports all the mistakes that it can find, by their lines, before the next begins.
//
// An entry is a whole definition: a key that is left out stands for its default. But a sequence is
// never changed to a value that the file does not state. Its defaults could close periods, forget
// request keys, lift the max that guards a column, or lease the workers of another datacenter. So
// such a difference is a conflict, which the user settles by writing one value or the other.
//
// Only the sequences that the file names are read or changed, and none is deleted.
package apply
