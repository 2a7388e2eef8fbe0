package archive_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/archive"
	"github.com/idraft/idraft/internal/store"
	"github.com/idraft/idraft/snapshot"
)

var (
	errUnknown = errors.New("the outcome is unknown")
	errDeposed = errors.New("no longer the leader")
	// errSuspended unwinds a replay that has come to a call with no answer yet.
	errSuspended = errors.New("suspended")
)

// operation names a method of [store.Store] or of [archive.Log].
type operation uint8

const (
	opReturn operation = iota
	opList
	opOpen
	opCreate
	opRemove
	opArchive
	opExport
	opCommit
	opConfirm
)

// call is a call to the store or the log.
type call struct {
	op operation
	// number is that of a record. A listing begins after it.
	number uint64
	record *storedRecord
	full   bool
	// entry is what a commit logs, and commands describes it.
	entry, commands string
}

// answer is what a call returns.
type answer struct {
	err    error
	listed numberSet
	record *storedRecord
	state  *logState
	full   bool
}

// storedRecord is the content of an object. There is one for each content.
type storedRecord struct {
	archive.Header
	content []byte
}

// numberSet has a bit for the number of each record in it.
type numberSet uint16

func (s numberSet) has(number uint64) bool        { return s>>number&1 == 1 }
func (s numberSet) after(number uint64) numberSet { return s >> (number + 1) << (number + 1) }
func (s numberSet) highest() uint64               { return uint64(bits.Len16(uint16(s >> 1))) }

func (s numberSet) numbers() (numbers []uint64) {
	for number := range uint64(maxRecords) {
		if s.has(number) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// program is a piece of the real protocol code. All that it does follows from the answers to
// its calls, so those answers stand for its variables.
type program func(*replay) result

// result is what a program returns: the record that it has stored, or the state that it has restored.
type result struct {
	err      error
	stored   archive.Header
	restored *logState
}

// process is a program that has had certain answers. It never changes, so worlds share it.
type process struct {
	program program
	answers []answer
	// call is the one that it waits in. result is set if that is opReturn.
	call   call
	result result
	next   []*process
}

// processCache works out each process once.
type processCache struct {
	states  *stateCache
	records map[string]*storedRecord
}

// start runs a program from its beginning up to the first call for which there is no answer.
func (c *processCache) start(run program, answers ...answer) *process {
	r := &replay{cache: c, answers: answers}
	p := &process{program: run, answers: answers, result: run(r)}
	p.call = r.waiting
	return p
}

// resume returns what becomes of p if its call gets that answer.
func (c *processCache) resume(p *process, a answer) *process {
	for _, next := range p.next {
		if next.answers[len(p.answers)] == a {
			return next
		}
	}
	next := c.start(p.program, append(slices.Clip(p.answers), a)...)
	p.next = append(p.next, next)
	return next
}

func (c *processCache) record(content []byte) *storedRecord {
	if c.records[string(content)] == nil {
		record := &storedRecord{content: content}
		r, err := snapshot.NewReader(bytes.NewReader(content))
		c.states.check(err)
		_, header, err := r.Next()
		c.states.check(errors.Join(err, json.Unmarshal(header, &record.Header)))
		c.records[string(content)] = record
	}
	return c.records[string(content)]
}

// writing is the program of a leader that stores one record.
//
// Its nonces are as distinct as random ones, since a cluster commits one plan for each number.
func writing(cluster string) program {
	return func(r *replay) result {
		number := func() uint64 { return r.lastArchive.Stored.Number + 1 }
		w := archive.Writer{
			Log: r, Store: r, URL: exploredURL,
			Origin:   func() archive.Origin { return archive.Origin{Cluster: cluster} },
			NewNonce: func() string { return cluster + strconv.FormatUint(number(), 10) },
			NewSpool: func() (archive.Spool, error) { return new(bufferSpool), nil },
		}
		h, err := w.Write(context.Background(), func(archive.Sight) (bool, error) { return false, r.Commit(lifts(number())...) })
		return result{stored: h, err: err}
	}
}

// restoring is the program of `idraft archive restore`.
func restoring(cluster string) program {
	return func(r *replay) result {
		claim := &archive.Claim{Origin: archive.Origin{Cluster: cluster}, Nonce: cluster, Time: time.UnixMilli(1)}
		state, err := archive.Read(context.Background(), r, archive.Request{Claim: claim})
		if err != nil {
			return result{err: err}
		}
		var backup, first bytes.Buffer
		if err := state.Write(context.Background(), &backup, exploredURL, state.Label()); err != nil {
			return result{err: err}
		}
		noSkip := func(fsm.Sequence) ids.Position { return 0 }
		if err := fsm.Recover(&backup, &first, fsm.Recovery{Skip: noSkip, KeepArchive: true, Complete: state.NeedsSkip == ""}); err != nil {
			return result{err: err}
		}
		return result{restored: r.cache.states.begin(first.Bytes(), &fsm.Open{})}
	}
}

// pruning is the program that follows a full record. It keeps as little as Prune can.
func pruning(base uint64) program {
	return func(r *replay) result {
		return result{err: archive.Prune(context.Background(), r, base, archive.Retention{Newest: 1})}
	}
}

type bufferSpool struct{ bytes.Buffer }

func (s *bufferSpool) Close() error { return nil }

func (s *bufferSpool) ReadAt(into []byte, at int64) (int, error) {
	return bytes.NewReader(s.Bytes()).ReadAt(into, at)
}

// replay is the store and the log of a program. It gives the recorded answers, notes the call
// that follows them, and fails that one and all after it.
type replay struct {
	cache       *processCache
	answers     []answer
	waiting     call
	lastArchive fsm.Archive
}

// answer returns the next answer. It builds the call only if that is the first without one.
func (r *replay) answer(build func() call) (a answer) {
	if len(r.answers) > 0 {
		a, r.answers = r.answers[0], r.answers[1:]
		return a
	}
	if r.waiting.op == opReturn {
		r.waiting = build()
	}
	return answer{err: errSuspended}
}

func (r *replay) answerNamed(op operation, name string) answer {
	return r.answer(func() call {
		number, err := strconv.ParseUint(name[strings.IndexByte(name, '-')+1:], 10, 64)
		r.cache.states.check(err)
		return call{op: op, number: number}
	})
}

func (r *replay) Prepare(context.Context) error { return errors.ErrUnsupported }

func (r *replay) Create(_ context.Context, _ string, content *io.SectionReader) error {
	return r.answer(func() call {
		data, err := io.ReadAll(content)
		r.cache.states.check(err)
		record := r.cache.record(data)
		return call{op: opCreate, number: record.Number, record: record}
	}).err
}

func (r *replay) Open(_ context.Context, name string) (io.ReadCloser, error) {
	a := r.answerNamed(opOpen, name)
	if a.err != nil {
		return nil, a.err
	}
	return io.NopCloser(bytes.NewReader(a.record.content)), nil
}

func (r *replay) List(_ context.Context, after string) (objects []store.Object, err error) {
	a := r.answerNamed(opList, after)
	for _, number := range a.listed.numbers() {
		objects = append(objects, store.Object{Name: archive.Name(number)})
	}
	return objects, a.err
}

func (r *replay) Remove(_ context.Context, name string) error {
	return r.answerNamed(opRemove, name).err
}

func (r *replay) Archive() fsm.Archive {
	if a := r.answer(func() call { return call{op: opArchive} }); a.err == nil {
		r.lastArchive = a.state.archive
	}
	return r.lastArchive
}

func (r *replay) Export(full bool, begin func(fsm.Archive, bool) error, write func(key, value []byte) error) error {
	a := r.answer(func() call { return call{op: opExport, full: full} })
	if a.err != nil {
		return a.err
	}
	err := begin(a.state.archive, a.full)
	for _, entry := range a.state.exports[a.full].entries {
		if err == nil {
			err = write(entry[0], entry[1])
		}
	}
	return err
}

func (r *replay) Commit(commands ...fsm.Command) error {
	return r.answer(func() call {
		return call{op: opCommit, entry: encodeEntry(commands...), commands: strings.TrimPrefix(fmt.Sprintf("%T%+[1]v", commands[0]), "*fsm.")}
	}).err
}

func (r *replay) Confirm(context.Context) error {
	return r.answer(func() call { return call{op: opConfirm} }).err
}

func (r *storedRecord) String() string {
	return fmt.Sprintf("record %d (%s, of %s)", r.Number, r.Kind, r.Cluster)
}

// describe says what a call did, for a transcript.
func (c call) describe(a answer) string {
	var text string
	switch c.op {
	case opList:
		text = fmt.Sprintf("lists from %d: %v", c.number+1, a.listed.numbers())
	case opOpen:
		if text = fmt.Sprint("opens record ", c.number); a.record != nil {
			text = fmt.Sprint("opens ", a.record)
		}
	case opCreate:
		text = fmt.Sprint("creates ", c.record)
	case opRemove:
		text = fmt.Sprint("removes record ", c.number)
	case opArchive, opExport:
		text = fmt.Sprintf("reads its state: %d stored, %d planned", a.state.archive.Stored.Number, a.state.archive.Latest())
	case opCommit:
		text = "commits " + strings.Replace(c.commands, "&", "", 1)
	default:
		text = "confirms that it leads"
	}
	if a.err != nil {
		text += ": " + a.err.Error()
	}
	return text
}
