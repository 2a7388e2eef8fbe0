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
