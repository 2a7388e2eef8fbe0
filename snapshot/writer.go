package snapshot

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
)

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
