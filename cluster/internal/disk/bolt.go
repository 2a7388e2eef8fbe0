package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"slices"
)

// The layout of a bbolt file, whose integers are in the machine's byte order.
const (
	// Offsets in the header of a page. The overflow is how many further pages belong to it.
	pageID       = 0
	pageFlags    = 8
	pageCount    = 10
	pageOverflow = 12
	pageHeader   = 16

	// Offsets in a meta page.
	metaStart    = pageHeader
	metaPageSize = metaStart + 8
	metaRoot     = metaStart + 16
	metaPages    = metaStart + 40
	metaCommit   = metaStart + 48
	metaChecksum = metaStart + 56
	metaEnd      = metaChecksum + 8

	// The flags of the pages of a tree, and of a leaf's element whose value is a bucket.
	branchPage, leafPage = 1, 2
	bucketElement        = 1

	elementSize  = 16
	bucketHeader = 16
)

var native = binary.NativeEndian

// checkBolt detects damage that bbolt does not report. bbolt takes a missing or empty file
// for a new database, silently falls back to the previous commit if the newest meta page
// is damaged, and faults on a truncated file. It also walks the trees to find the free pages,
// in a goroutine of its own, where a malformed page would crash the process.
func checkBolt(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("the file is missing")
	}
	if err != nil {
		return err
	}
	defer file.Close()
	meta, err := newestMeta(file)
	if err != nil {
		return err
	}
	trees := boltTrees{file: file, pageSize: uint64(native.Uint32(meta[metaPageSize:])), seen: make([]bool, native.Uint64(meta[metaPages:]))}
	return trees.checkBuckets(native.Uint64(meta[metaRoot:]))
}

// newestMeta verifies both meta pages, and returns that of the last commit.
func newestMeta(file *os.File) (newest []byte, err error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	var pageSize int64
	for page := range int64(2) {
		meta := make([]byte, metaEnd)
		if _, err := file.ReadAt(meta, page*pageSize); err != nil {
			return nil, fmt.Errorf("the file is cut short at %d bytes", info.Size())
		}
		sum := fnv.New64a()
		sum.Write(meta[metaStart:metaChecksum])
		if sum.Sum64() != native.Uint64(meta[metaChecksum:]) {
			return nil, fmt.Errorf("meta page %d has a bad checksum", page)
		}
		pageSize = int64(native.Uint32(meta[metaPageSize:]))
		if need := int64(native.Uint64(meta[metaPages:])) * pageSize; info.Size() < need {
			return nil, fmt.Errorf("the file is cut short at %d bytes of %d", info.Size(), need)
		}
		if newest == nil || native.Uint64(meta[metaCommit:]) > native.Uint64(newest[metaCommit:]) {
			newest = meta
		}
	}
	return newest, nil
}

// boltTrees verifies the B+trees of a bbolt file.
type boltTrees struct {
	file     *os.File
	pageSize uint64
	// seen has an element for each page of the file. No page may be reached twice.
	seen []bool
}

// checkBuckets verifies the root page, which names raft-boltdb's two buckets, and all below it.
// raft-boltdb would create a missing bucket, and so take a damaged name for an empty log.
func (t boltTrees) checkBuckets(root uint64) error {
	page, err := t.read(root)
	if err != nil {
		return err
	}
	buckets, _ := parseElements(page)
	isNamed := func(e element, name string) bool {
		return e.isBucket && string(e.key) == name && len(e.value) >= bucketHeader
	}
	if !slices.EqualFunc(buckets, []string{"conf", "logs"}, isNamed) {
		return malformed(root)
	}
	for _, bucket := range buckets {
		// A small bucket has no page of its own, and lies inline.
		if id := native.Uint64(bucket.value); id != 0 {
			err = errors.Join(err, t.check(id, nil, nil))
		} else if _, ok := parseElements(bucket.value[bucketHeader:]); !ok {
			return malformed(root)
		}
	}
	return err
}

// check verifies a page of a bucket, and all below it. Its keys must rise from low on, and stay
// below high unless that is nil.
func (t boltTrees) check(id uint64, low, high []byte) error {
	page, err := t.read(id)
	if err != nil {
		return err
	}
	elements, ok := parseElements(page)
	if !ok {
		return malformed(id)
	}
	for i, e := range elements {
		next := high
		if i+1 < len(elements) {
			next = elements[i+1].key
		}
		if e.isBucket || bytes.Compare(e.key, low) < 0 || next != nil && bytes.Compare(e.key, next) >= 0 {
			return malformed(id)
		}
		if native.Uint16(page[pageFlags:]) == branchPage {
			if err := t.check(e.child, e.key, next); err != nil {
				return err
			}
		}
	}
	return nil
}

// read returns a page with its overflow.
func (t boltTrees) read(id uint64) ([]byte, error) {
	pages := uint64(len(t.seen))
	if id >= pages {
		return nil, malformed(id)
	}
	header, offset := make([]byte, pageHeader), int64(id*t.pageSize)
	if _, err := t.file.ReadAt(header, offset); err != nil {
		return nil, err
	}
	end := id + 1 + uint64(native.Uint32(header[pageOverflow:]))
	if native.Uint64(header[pageID:]) != id || end > pages || slices.Contains(t.seen[id:end], true) {
		return nil, malformed(id)
	}
	for i := id; i < end; i++ {
		t.seen[i] = true
	}
	page := make([]byte, (end-id)*t.pageSize)
	_, err := t.file.ReadAt(page, offset)
	return page, err
}

func malformed(id uint64) error { return fmt.Errorf("page %d is malformed", id) }

// element is a key with its value in a leaf, or with the page below it in a branch.
type element struct {
	key, value []byte
	isBucket   bool
	child      uint64
}

// parseElements reports false unless page is a branch or a leaf that holds all its elements.
func parseElements(page []byte) (elements []element, ok bool) {
	if len(page) < pageHeader {
		return nil, false
	}
	flags, count := native.Uint16(page[pageFlags:]), int(native.Uint16(page[pageCount:]))
	if flags != leafPage && (flags != branchPage || count == 0) || pageHeader+count*elementSize > len(page) {
		return nil, false
	}
	elements = make([]element, count)
	for i := range elements {
		// An element locates its key from its own start, and its value follows its key.
		e, rest := &elements[i], page[pageHeader+i*elementSize:]
		field := func(n int) uint64 { return uint64(native.Uint32(rest[4*n:])) }
		var start, keySize, valueSize uint64
		if flags == branchPage {
			start, keySize, e.child = field(0), field(1), native.Uint64(rest[8:])
		} else {
			e.isBucket, start, keySize, valueSize = field(0)&bucketElement != 0, field(1), field(2), field(3)
		}
		if start+keySize+valueSize > uint64(len(rest)) {
			return nil, false
		}
		e.key, e.value = rest[start:][:keySize], rest[start+keySize:][:valueSize]
	}
	return elements, true
}
