package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
)

// Offsets in a bbolt meta page, whose integers are in the machine's byte order.
const (
	metaStart    = 16
	metaPageSize = metaStart + 8
	metaPages    = metaStart + 40
	metaChecksum = metaStart + 56
	metaEnd      = metaChecksum + 8
)

// checkBolt refuses what bbolt would open without a word: a missing or empty
// file, which it takes for a new one; a damaged meta page, for which it falls
// back to the commit before; and a cut file, on which it faults.
func checkBolt(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("the file is missing")
	}
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}

	var pageSize int64
	for page := range int64(2) {
		meta := make([]byte, metaEnd)
		if _, err := file.ReadAt(meta, page*pageSize); err != nil {
			return fmt.Errorf("the file is cut short at %d bytes", info.Size())
		}
		sum := fnv.New64a()
		sum.Write(meta[metaStart:metaChecksum])
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[metaChecksum:]) {
			return fmt.Errorf("meta page %d has a bad checksum", page)
		}
		pageSize = int64(binary.NativeEndian.Uint32(meta[metaPageSize:]))
		if need := int64(binary.NativeEndian.Uint64(meta[metaPages:])) * pageSize; info.Size() < need {
			return fmt.Errorf("the file is cut short at %d bytes of %d", info.Size(), need)
		}
	}
	return nil
}
