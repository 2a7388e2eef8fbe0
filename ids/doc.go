// Package ids holds the vocabulary that idraft's servers and clients share. It
// does no I/O.
//
// Users of package client need a [Definition] to create a sequence, [Range], the
// values of [Reason] to tell errors apart, and [Layout] to read a Snowflake ID.
// A [Formatter] reads an ID that has a format, and verifies its check character.
// [Minter], [Scrambler] and [Definition.Shard] are for programs that call the RPCs
// for leases and ranges themselves.
//
// IDs are signed 64-bit integers and never negative. All arithmetic on them is
// checked, so a sequence ends with [ErrExhausted] and never wraps.
package ids
