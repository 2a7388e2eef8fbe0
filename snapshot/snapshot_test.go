package snapshot

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
)

type record struct{ key, value string }

var sample = []record{{"key", "value"}, {"", ""}}

// sampleV1 is sample in format 1: header, block, end and digest.
const sampleV1 = "494452414654535300000001c195798a" +
	"0000000c036b65790576616c75650000c56df53a" +
	"0000000048674bc7" +
	"18565f5135560facdaf298e5ce7cb5ed61de8b2a0fedcc65a210cfff8a110ee4"

const headerSize = len(magic) + 8

func write(t testing.TB, records []record) []byte {
	t.Helper()
	var out bytes.Buffer
	w := NewWriter(&out)
	for _, r := range records {
		if err := w.Write([]byte(r.key), []byte(r.value)); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// read returns the records that came before the end or the first error.
func read(in io.Reader) (records []record, err error) {
	r, err := NewReader(in)
	for err == nil {
		var key, value []byte
		if key, value, err = r.Next(); err == nil {
			records = append(records, record{string(key), string(value)})
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return records, err
}

func wantDamaged(t *testing.T, data []byte) []record {
	t.Helper()
	records, err := read(bytes.NewReader(data))
	if !errors.Is(err, ErrDamaged) {
		t.Fatalf("reading %.100x: got %v, want ErrDamaged", data, err)
	}
	return records
}

func withChecksum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

func TestFormatIsPinned(t *testing.T) {
	if got := hex.EncodeToString(write(t, sample)); got != sampleV1 {
		t.Errorf("wrote %s", got)
	}
	if got, err := read(hex.NewDecoder(strings.NewReader(sampleV1))); err != nil || !slices.Equal(got, sample) {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestRoundTrip(t *testing.T) {
	var many []record
	for i := range 20_000 {
		many = append(many, record{strconv.Itoa(i), strings.Repeat("v", i%200)})
	}
	for name, records := range map[string][]record{
		"no records":    nil,
		"many blocks":   many,
		"largest block": {{"", strings.Repeat("a", blockTarget-5)}, {"k", strings.Repeat("b", maxRecord-1)}},
	} {
		if got, err := read(iotest.HalfReader(bytes.NewReader(write(t, records)))); err != nil || !slices.Equal(got, records) {
			t.Errorf("%s: read %d of %d records, %v", name, len(got), len(records), err)
		}
	}
}

func TestEveryChangedByteIsRefused(t *testing.T) {
	sound := write(t, sample)
	for i := range sound {
		for flip := 1; flip < 256; flip++ {
			data := slices.Clone(sound)
			data[i] ^= byte(flip)
			if got := wantDamaged(t, data); len(got) > 0 && !slices.Equal(got, sample) {
				t.Fatalf("byte %d: the damaged records %q reached the caller", i, got)
			}
		}
	}
}

func TestEveryCutIsRefused(t *testing.T) {
	sound := write(t, sample)
	for size := range sound {
		wantDamaged(t, sound[:size])
	}
}

func TestAppendedDataIsRefused(t *testing.T) {
	sound := write(t, sample)
	wantDamaged(t, slices.Concat(sound, []byte{0}))
	wantDamaged(t, slices.Concat(sound, sound))
}

func TestRearrangedBlocksAreRefused(t *testing.T) {
	full := strings.Repeat("v", blockTarget)
	sound := write(t, []record{{"a", full}, {"b", full}})
	size := int(binary.BigEndian.Uint32(sound[headerSize:])) + 8
	header, a, b, end := sound[:headerSize], sound[headerSize:][:size], sound[headerSize+size:][:size], sound[headerSize+2*size:]
	wantDamaged(t, slices.Concat(header, a, end))
	wantDamaged(t, slices.Concat(header, b, a, end))
	wantDamaged(t, slices.Concat(header, a, a, b, end))
}

func TestNewerVersionIsRefused(t *testing.T) {
	_, err := NewReader(bytes.NewReader(withChecksum(binary.BigEndian.AppendUint32([]byte(magic), Version+1))))
	if !errors.Is(err, ErrNewer) || errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestOversizedRecordIsRefused(t *testing.T) {
	if err := NewWriter(io.Discard).Write([]byte("k"), make([]byte, maxRecord)); err == nil {
		t.Error("wrote a record above the limit")
	}
}

var errDisk = errors.New("disk error")

// flakyWriter fails one write, counted from 0.
type flakyWriter struct{ failAt int }

func (w *flakyWriter) Write(data []byte) (int, error) {
	if w.failAt--; w.failAt == -1 {
		return 0, errDisk
	}
	return len(data), nil
}

func TestCloseReportsAnyFailedWrite(t *testing.T) {
	for i, part := range []string{"header", "block", "end", "digest"} {
		w := NewWriter(&flakyWriter{failAt: i})
		_ = w.Write([]byte("key"), nil)
		if err := w.Close(); !errors.Is(err, errDisk) {
			t.Errorf("%s: got %v", part, err)
		}
	}
}

func TestFailedReadIsNeitherEndNorDamage(t *testing.T) {
	sound := write(t, sample)
	for size := range len(sound) + 1 {
		_, err := read(io.MultiReader(bytes.NewReader(sound[:size]), iotest.ErrReader(errDisk)))
		if !errors.Is(err, errDisk) || errors.Is(err, ErrDamaged) {
			t.Fatalf("after %d bytes: got %v", size, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	sound := write(f, sample)
	f.Add(sound)
	f.Add(write(f, nil))
	f.Add([]byte("\x03key\x06value"))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		records, err := read(bytes.NewReader(data))
		if err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewer) {
			t.Fatalf("unexpected error %v", err)
		}
		if err == nil && !bytes.Equal(write(t, records), data) {
			t.Fatalf("accepted bytes that no writer makes for %q", records)
		}
		// As a block with a good checksum, the data reaches the parser of records.
		block := withChecksum(append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...))
		wantDamaged(t, slices.Concat(sound[:headerSize], block))
	})
}
