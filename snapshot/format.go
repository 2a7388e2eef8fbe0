// Package snapshot frames a stream of key-value records so that a reader
// notices any change, cut or addition. It is part of the idraft server and not
// for import.
//
// The format, with integers in big-endian order:
//
//	header   "IDRAFTSS", version (4 bytes), CRC-32C of both (4)
//	blocks   length (4), records, CRC-32C of both (4)
//	end      a block of length 0, then the SHA-256 of all that came before
//
// A record is a key and a value, each behind its length as a uvarint. The CRCs
// keep damaged records from the caller; only the digest proves that no block is
// missing, so nothing read may be acted on before the reader reports io.EOF.
package snapshot

import (
	"errors"
	"hash/crc32"
)

// Version is the format that this build writes, and the newest that it reads.
const Version = 1

const (
	magic = "IDRAFTSS"
	// blockTarget is the size at which a block is written out.
	blockTarget = 64 << 10
	// maxRecord bounds a key and its value, and so what a damaged length can
	// make a reader allocate.
	maxRecord = 1 << 20
	maxBlock  = blockTarget + maxRecord + 32
)

var (
	// ErrDamaged marks a stream that was cut, altered, or never a snapshot.
	ErrDamaged = errors.New("damaged snapshot")
	// ErrNewer marks a stream that a later release wrote.
	ErrNewer = errors.New("snapshot from a newer release")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)
