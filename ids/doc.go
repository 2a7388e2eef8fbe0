// Package ids holds the vocabulary that idraft's servers and clients share:
// sequence definitions, ranges, error values, Snowflake layouts and minting,
// and scrambling. It does no I/O.
//
// IDs are signed 64-bit integers and never negative. All arithmetic on them is
// checked, so a sequence ends with [ErrExhausted] and never wraps.
package ids
