package history

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	runFile = "history.json"
	// opsFile is one record for each Op, little-endian.
	opsFile = "history.ops"
	format  = 3
	// plainFormat is that of the first release, whose records end before the fields of series.
	plainFormat = 2
	plainSize   = 5*8 + 2*2 + 2
	opSize      = plainSize + 8 + 3*4 + 2
)

// manifest is the content of runFile. It has the length and checksum of opsFile, so
// that a truncated or altered history cannot pass for a valid one.
type manifest struct {
	Format   int    `json:"format"`
	Ops      int64  `json:"ops"`
	Checksum uint32 `json:"checksum"`
	Run
}

// Recorder writes a history as it happens. It is safe for concurrent use.
type Recorder struct {
	dir   string
	began time.Time

	mu       sync.Mutex
	file     *os.File
	out      *bufio.Writer
	checksum hash.Hash32
	counts   Counts
}

// Counts are the numbers of all operations, and of those that were ok.
type Counts struct{ Ops, OK int64 }

// NewRecorder starts a history in dir, replacing any earlier one, and starts its clock.
func NewRecorder(dir string) (*Recorder, error) {
	if err := os.RemoveAll(filepath.Join(dir, runFile)); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(dir, opsFile))
	if err != nil {
		return nil, err
	}
	r := &Recorder{dir: dir, began: time.Now(), file: file, checksum: crc32.NewIEEE()}
	r.out = bufio.NewWriterSize(io.MultiWriter(file, r.checksum), 1<<16)
	return r, nil
}

// Now reads the history's clock.
func (r *Recorder) Now() time.Duration { return time.Since(r.began) }

// Record adds an operation. An error in writing is reported by Close.
func (r *Recorder) Record(op Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	le, record := binary.LittleEndian, r.out.AvailableBuffer()
	for _, field := range [...]uint64{uint64(op.Start), uint64(op.End), uint64(op.First), uint64(op.Count), op.Key} {
		record = le.AppendUint64(record, field)
	}
	record = le.AppendUint16(le.AppendUint16(record, op.Client), op.Sequence)
	record = le.AppendUint64(append(record, byte(op.Call), byte(op.Outcome)), uint64(op.Text))
	for _, date := range [...]ids.Date{op.Date, op.Period, op.Today} {
		record = le.AppendUint32(record, uint32(date))
	}
	_, _ = r.out.Write(append(record, byte(op.Scope), byte(op.ShardKey)))
	r.counts.Ops++
	if op.Outcome == OK {
		r.counts.OK++
	}
}

// Counts returns the counts of the operations recorded so far.
func (r *Recorder) Counts() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts
}

// Close completes the history by saving run. Until then, Load refuses the history.
func (r *Recorder) Close(run Run) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := errors.Join(r.out.Flush(), r.file.Close()); err != nil {
		return fmt.Errorf("save the history: %w", err)
	}
	run.Began = r.began.UTC()
	data, err := json.MarshalIndent(manifest{Format: format, Ops: r.counts.Ops, Checksum: r.checksum.Sum32(), Run: run}, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(r.dir, runFile), data, 0o644)
}

// Load reads the history in dir.
func Load(dir string) (*History, error) {
	data, err := os.ReadFile(filepath.Join(dir, runFile))
	if err != nil {
		return nil, fmt.Errorf("%s holds no finished history: %w", dir, err)
	}
	var m manifest
	// The format comes first in the file, so it is known even if the rest cannot be read.
	err = json.Unmarshal(data, &m)
	size, known := map[int]int64{plainFormat: plainSize, format: opSize}[m.Format]
	if err != nil && (m.Format == 0 || known) {
		return nil, fmt.Errorf("%s is damaged: %w", filepath.Join(dir, runFile), err)
	}
	if !known {
		return nil, fmt.Errorf("the history in %s has format %d and this release reads %d", dir, m.Format, format)
	}
	ops, err := loadOps(filepath.Join(dir, opsFile), &m, size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(dir, opsFile), err)
	}
	return &History{Run: m.Run, Ops: ops}, nil
}

func loadOps(path string, m *manifest, size int64) ([]Op, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size()/size != m.Ops {
		return nil, errors.Join(err, fmt.Errorf("it does not hold the %d operations that were recorded", m.Ops))
	}
	checksum := crc32.NewIEEE()
	in := bufio.NewReaderSize(io.TeeReader(file, checksum), 1<<16)
	ops := make([]Op, m.Ops)
	le, record := binary.LittleEndian, make([]byte, opSize)
	for i := range ops {
		if _, err := io.ReadFull(in, record[:size]); err != nil {
			return nil, err
		}
		ops[i] = Op{
			Start: time.Duration(le.Uint64(record)), End: time.Duration(le.Uint64(record[8:])),
			First: int64(le.Uint64(record[16:])), Count: int64(le.Uint64(record[24:])), Key: le.Uint64(record[32:]),
			Client: le.Uint16(record[40:]), Sequence: le.Uint16(record[42:]),
			Call: Call(record[44]), Outcome: Outcome(record[45]), Text: Digest(le.Uint64(record[46:])),
			Date: ids.Date(le.Uint32(record[54:])), Period: ids.Date(le.Uint32(record[58:])), Today: ids.Date(le.Uint32(record[62:])),
			Scope: Scope(record[66]), ShardKey: ShardKey(record[67]),
		}
		if int(ops[i].Client) >= len(m.Clients) || int(ops[i].Sequence) >= len(m.Sequences) {
			return nil, fmt.Errorf("operation %d names an unknown client or sequence", i)
		}
	}
	if checksum.Sum32() != m.Checksum {
		return nil, errors.New("its checksum does not match")
	}
	return ops, nil
}

// Exists reports whether a history, finished or not, has been recorded in dir.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, opsFile))
	return err == nil
}

// Definitions are the sequences of a run. They are saved as the API's protobuf
// messages, since encoding/json would lose the unexported fields of a Snowflake layout.
type Definitions []ids.Definition

// MarshalJSON implements [json.Marshaler].
func (d Definitions) MarshalJSON() (data []byte, err error) {
	messages := make([]json.RawMessage, len(d))
	for i, def := range d {
		if messages[i], err = protojson.Marshal(idraftv1.NewDefinition(def)); err != nil {
			return nil, err
		}
	}
	return json.Marshal(messages)
}

// UnmarshalJSON implements [json.Unmarshaler]. It accepts only valid definitions.
func (d *Definitions) UnmarshalJSON(data []byte) (err error) {
	var messages []json.RawMessage
	if err := json.Unmarshal(data, &messages); err != nil {
		return err
	}
	*d = make(Definitions, len(messages))
	for i, text := range messages {
		var message idraftv1.Definition
		if err := protojson.Unmarshal(text, &message); err != nil {
			return err
		}
		if (*d)[i], err = message.AsDefinition(); err != nil {
			return err
		}
	}
	return nil
}
