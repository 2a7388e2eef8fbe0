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
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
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

// Writer writes one snapshot. Equal records give equal bytes.
type Writer struct {
	out     io.Writer
	digest  hash.Hash
	records []byte
	err     error
}

// NewWriter starts a snapshot on out.
func NewWriter(out io.Writer) *Writer {
	w := &Writer{out: out, digest: sha256.New()}
	w.writeChecked(binary.BigEndian.AppendUint32([]byte(magic), Version))
	return w
}

// Write adds a record.
func (w *Writer) Write(key, value []byte) error {
	if size := len(key) + len(value); size > maxRecord {
		return fmt.Errorf("a record of %d bytes is above the limit of %d", size, maxRecord)
	}
	for _, field := range [][]byte{key, value} {
		w.records = binary.AppendUvarint(w.records, uint64(len(field)))
		w.records = append(w.records, field...)
	}
	if len(w.records) >= blockTarget {
		w.writeBlock()
	}
	return w.err
}

// Close ends the snapshot. It leaves the underlying writer open.
func (w *Writer) Close() error {
	if len(w.records) > 0 {
		w.writeBlock()
	}
	w.writeBlock()
	w.write(w.digest.Sum(nil))
	return w.err
}

func (w *Writer) writeBlock() {
	block := binary.BigEndian.AppendUint32(make([]byte, 0, len(w.records)+8), uint32(len(w.records)))
	w.writeChecked(append(block, w.records...))
	w.records = w.records[:0]
}

func (w *Writer) writeChecked(data []byte) {
	w.write(binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli)))
}

func (w *Writer) write(data []byte) {
	if w.err == nil {
		w.digest.Write(data)
		_, w.err = w.out.Write(data)
	}
}

// Reader reads one snapshot.
type Reader struct {
	in      io.Reader
	digest  hash.Hash
	offset  int64
	records []byte
	err     error
}

// NewReader checks the header of the snapshot in in.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{in: in, digest: sha256.New()}
	header, err := r.read(len(magic) + 4)
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(header, []byte(magic)) {
		return nil, fmt.Errorf("%w: it does not begin as idraft's snapshots do", ErrDamaged)
	}
	if err := r.check(crc32.Checksum(header, castagnoli)); err != nil {
		return nil, err
	}
	if version := binary.BigEndian.Uint32(header[len(magic):]); version > Version {
		return nil, fmt.Errorf("%w: it has format %d and this release reads up to %d", ErrNewer, version, Version)
	}
	return r, nil
}

// Next returns the next record, which the caller may keep. It returns io.EOF
// after the last one, and only if the whole snapshot is sound.
func (r *Reader) Next() (key, value []byte, err error) {
	if r.err == nil && len(r.records) == 0 {
		r.err = r.readBlock()
	}
	key, value = r.field(), r.field()
	return key, value, r.err
}

func (r *Reader) field() []byte {
	if r.err != nil {
		return nil
	}
	size, n := binary.Uvarint(r.records)
	if n <= 0 || size > uint64(len(r.records)-n) {
		r.err = r.damaged("a record overruns its block")
		return nil
	}
	end := n + int(size)
	field := r.records[n:end:end]
	r.records = r.records[end:]
	return field
}

func (r *Reader) readBlock() error {
	length, err := r.read(4)
	if err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(length)
	if size > maxBlock {
		return r.damaged("a block has an impossible length")
	}
	if r.records, err = r.read(int(size)); err != nil {
		return err
	}
	if err := r.check(crc32.Update(crc32.Checksum(length, castagnoli), castagnoli, r.records)); err != nil {
		return err
	}
	if size == 0 {
		return r.readEnd()
	}
	return nil
}

func (r *Reader) readEnd() error {
	want := r.digest.Sum(nil)
	got, err := r.read(len(want))
	if err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return r.damaged("the digest does not match")
	}
	if _, err := io.ReadFull(r.in, got[:1]); err != nil {
		return err // io.EOF for a sound snapshot
	}
	return r.damaged("data follows the end")
}

func (r *Reader) check(want uint32) error {
	got, err := r.read(4)
	if err == nil && binary.BigEndian.Uint32(got) != want {
		return r.damaged("a checksum does not match")
	}
	return err
}

func (r *Reader) read(size int) ([]byte, error) {
	data := make([]byte, size)
	n, err := io.ReadFull(r.in, data)
	r.offset += int64(n)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, r.damaged("it is cut short")
	}
	r.digest.Write(data)
	return data, err
}

func (r *Reader) damaged(what string) error {
	return fmt.Errorf("%w: %s at byte %d", ErrDamaged, what, r.offset)
}
