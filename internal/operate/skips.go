package operate

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// Skips says how far a restore or a resume moves each sequence past its saved mark.
type Skips struct {
	// All is how many IDs to skip in every sequence that is in neither map.
	All *int64
	// Named holds how many IDs to skip, by the name of the sequence.
	Named map[string]int64
	// Next holds the exact next IDs of gapless sequences.
	Next map[string]int64
	// Origins holds where a next ID came from, such as "books.csv, line 7", if that was
	// a file. An error about the sequence begins with it.
	Origins map[string]string
	// Series holds the exact next numbers of single series, by the name of their gapless sequence.
	// Its other series stay held.
	Series map[string][]NextInSeries
}

// Given reports whether any skip is set. A restore without one is refused.
func (k Skips) Given() bool { return k.All != nil || len(k.Named) > 0 }

// names lists the sequences that k names, in order.
func (k Skips) names() []string {
	return slices.Concat(slices.Sorted(maps.Keys(k.Named)), slices.Sorted(maps.Keys(k.Next)), slices.Sorted(maps.Keys(k.Series)))
}

// states reports whether k says where the named sequence goes on, and not just where all do.
func (k Skips) states(name string) bool {
	_, named := k.Named[name]
	_, exact := k.Next[name]
	return named || exact
}

// locate puts the origin of a sequence's next ID in front of an error about it.
func (k Skips) locate(name string, err error) error {
	origin := k.Origins[name]
	if rows := k.Series[name]; origin == "" && len(rows) > 0 {
		origin = rows[0].Origin
	}
	if origin != "" {
		return fmt.Errorf("%s: %w", origin, err)
	}
	return err
}

// of returns how many values to skip in s.
func (k Skips) of(s *fsm.Sequence) (ids.Position, error) {
	skip, named := k.Named[s.Name]
	next, exact := k.Next[s.Name]
	switch {
	case !s.Kind.Counts() && (named || exact):
		return 0, ids.ErrInvalid.Errorf("%q is a %v sequence, which has no mark to skip from", s.Name, s.Kind)
	case !s.Kind.Counts():
		return 0, nil
	case named && exact:
		return 0, errSkipAndNext(s.Name)
	case exact:
		return skipTo(s, next)
	case !named && k.All == nil:
		return 0, ids.ErrInvalid.Errorf("sequence %q has no skip: give it one, or give --skip N for all the rest", s.Name)
	case !named:
		skip = *k.All
	}
	if skip < 0 {
		return 0, ids.ErrInvalid.Errorf("the skip of %q is negative", s.Name)
	}
	return ids.Position(skip), nil
}

func errSkipAndNext(name string) error {
	return ids.ErrInvalid.Errorf("%q has both a skip and a next ID: give one", name)
}

// skipTo returns the skip after which s issues next.
func skipTo(s *fsm.Sequence, next int64) (ids.Position, error) {
	p, err := positionOfNext(s, next)
	if err == nil {
		_, err = NextInSeries{}.series(s) // this next ID names none
	}
	switch {
	case err != nil:
		return 0, err
	case p < s.Mark:
		return 0, ids.ErrInvalid.Errorf("%q cannot go on from %d: the saved state shows IDs up to %d as issued", s.Name, next, s.Value(s.Mark-1))
	}
	return p - s.Mark, nil
}

// positionOfNext returns the position of an exact next ID. Only a gapless counter may be
// restored to one. In the other modes, clients may hold ranges whose IDs do not appear in
// anybody's records yet.
func positionOfNext(s *fsm.Sequence, next int64) (ids.Position, error) {
	if s.Kind != ids.Counter || s.Mode != ids.Gapless {
		return 0, ids.ErrInvalid.Errorf("only a gapless counter takes an exact next ID: give %q a skip", s.Name)
	}
	p := s.PositionFrom(next)
	if p < s.Capacity() && s.Value(p) == next {
		return p, nil
	}
	var hint string
	if s.TextFormat != "" {
		hint = ": give the number within the ID, without the rest of its format"
	}
	return 0, ids.ErrInvalid.Errorf("%d is not a value of %q, which goes from %d to %d in steps of %d%s", next, s.Name, s.First(), s.Max, s.Step(), hint)
}

// source says what kind of state a recovery starts from.
type source int

const (
	// plainState is a backup, or the merged state of a cluster that has no archive.
	plainState source = iota
	// stateAtCeilings belongs to a cluster that goes on with its archive. Its marks are at
	// their ceilings, but IDs may have been issued above those.
	stateAtCeilings
	// completeState is a stateAtCeilings above which nothing can have been issued.
	completeState
)

// restorePlan is a backup that has passed its check, with skips that are valid for its
// sequences.
type restorePlan struct {
	file   *os.File
	skips  Skips
	books  fsm.Books
	source source
	time   time.Time
	// id is a digest of the backup and its skips. It becomes part of the cluster's
	// identity, so that only the same backup with the same skips can resume an attempt.
	id     string
	result Restored
}

// recoveryTime returns the present by the operator's clock.
func recoveryTime(cfg client.Config) time.Time {
	if cfg.Now != nil {
		return cfg.Now()
	}
	return time.Now()
}

func planRestore(file *os.File, skips Skips, source source, now time.Time) (*restorePlan, error) {
	if source == completeState && skips.All == nil {
		skips.All = new(int64(0))
	}
	plan := &restorePlan{file: file, skips: skips, source: source, time: now}
	unknown := make(map[string]bool)
	for _, name := range skips.names() {
		unknown[name] = true
	}
	digest := sha256.New()
	var misfits []error
	builder := booksBuilder{rows: make(map[namedSeries]NextInSeries)}
	backup, err := readBackup(file, func(s fsm.Sequence) {
		delete(unknown, s.Name)
		skip, err := plan.skipOf(&s)
		if err != nil {
			misfits = append(misfits, skips.locate(s.Name, err))
		}
		fmt.Fprintln(digest, skip)
		plan.summarize(&s, skip)
		builder.add(&s, skips)
	})
	if err == nil {
		err = builder.check(plan)
	}
	if err != nil {
		return nil, err
	}
	var missing []error
	for _, name := range slices.Sorted(maps.Keys(unknown)) {
		missing = append(missing, skips.locate(name, ids.ErrNotFound.Errorf(
			"the saved state has no sequence %q: correct the name, or leave it out and create the sequence afterwards with --start", name)))
	}
	if err := joinFirst(slices.Concat(missing, misfits, builder.misfits)); err != nil {
		return nil, err
	}
	plan.books, plan.result.FreedSeries, plan.result.NewSeries = builder.books, len(builder.rows), builder.books.Unborn()
	skips.digestSeries(digest)
	fmt.Fprintln(digest, backup.Digest)
	plan.id, plan.result.Backup = hex.EncodeToString(digest.Sum(nil)), backup
	return plan, nil
}

// holds reports whether s will issue nothing until an admin gives its next ID.
func (p *restorePlan) holds(s *fsm.Sequence) bool {
	return p.recovery().Holds(s, p.source != plainState)
}

// skipOf returns how many values to skip in s. A sequence that will be held skips none:
// marks never fall, so a skip would put its true next ID out of reach.
func (p *restorePlan) skipOf(s *fsm.Sequence) (ids.Position, error) {
	if p.holds(s) {
		return 0, nil
	}
	return p.skips.of(s)
}

// maxListedErrors is the most problems with the skips that one error lists.
const maxListedErrors = 10

// joinFirst joins the first few of errs, and counts the rest.
func joinFirst(errs []error) error {
	if more := len(errs) - maxListedErrors; more > 0 {
		errs = append(errs[:maxListedErrors], fmt.Errorf("and %d more", more))
	}
	return errors.Join(errs...)
}

// summarize adds what the operator must be told about s to the result.
func (p *restorePlan) summarize(s *fsm.Sequence, skip ids.Position) {
	if s.Deleted() {
		return
	}
	r := &p.result
	r.Sequences++
	if s.Kind == ids.Snowflake && p.source != completeState {
		if floor := s.LeaseFloor(p.time); floor.After(r.LeasesWaitUntil) {
			r.LeasesWaitUntil = floor
		}
	}
	if s.Mode == ids.Gapless {
		r.Gapless++
		if _, exact := p.skips.Next[s.Name]; !exact && skip > 0 {
			r.Gapped++
		}
	}
	if p.holds(s) {
		r.hold(s.Name, s.HasSeries())
	}
	// A mark that is at its ceiling does not show whether values were left before that jump.
	jumped := p.source != plainState && s.Mode != ids.Gapless
	if s.Kind.Counts() && (jumped || s.Mark < s.Capacity()) && skip >= s.Capacity()-s.Mark {
		r.Exhausted = append(r.Exhausted, s.Name)
	}
}

func (p *restorePlan) recovery() fsm.Recovery {
	return fsm.Recovery{
		Time: p.time,
		Skip: func(s fsm.Sequence) ids.Position {
			skip, _ := p.skipOf(&s) // planRestore has checked every sequence
			return skip
		},
		KeepArchive: p.source != plainState,
		Complete:    p.source == completeState,
		Stated:      func(s fsm.Sequence) bool { return p.skips.states(s.Name) },
		Books:       p.books,
	}
}

// SavedSequence is a sequence in a backup.
type SavedSequence struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	Mode    string `json:"mode"`
	Deleted bool   `json:"deleted"`
	Mark    uint64 `json:"mark,string"`
	// Series counts the series of a sequence that has them. Mark is then that of the fullest.
	Series *int `json:"series,omitempty"`
	// Next is the ID at the mark. It is set only for a counter that has no series and is not
	// exhausted. With a format it is the number within the ID.
	Next string `json:"next,omitempty"`
	// Skip is the skip that is suggested for a restore.
	Skip int64 `json:"suggested_skip,string"`
	// HasMark is false for Snowflake and UUID sequences, which need no skip.
	HasMark bool `json:"-"`

	left ids.Position // how many values lie above the mark
}

// InspectBackup checks the backup at path and returns its sequences, each with the
// skip that is suggested for a restore at the time now.
func InspectBackup(path string, now time.Time) (fsm.Backup, []SavedSequence, error) {
	file, err := os.Open(path)
	if err != nil {
		return fsm.Backup{}, nil, err
	}
	defer file.Close()
	return InspectBackupFrom(file, path, now)
}

// InspectBackupFrom is [InspectBackup] for a stream, which errors call name.
func InspectBackupFrom(in io.Reader, name string, now time.Time) (fsm.Backup, []SavedSequence, error) {
	var sequences []fsm.Sequence
	backup, err := readNamedBackup(in, name, func(s fsm.Sequence) { sequences = append(sequences, s) })
	if err != nil {
		return fsm.Backup{}, nil, err
	}
	all := make([]SavedSequence, 0, len(sequences))
	for _, s := range sequences {
		saved := SavedSequence{Name: s.Name, Kind: s.Kind.String(), Mode: s.Mode.String(), Deleted: s.Deleted(), HasMark: s.Kind.Counts()}
		if saved.HasMark {
			saved.Mark, saved.left = uint64(s.Mark), s.Capacity()-s.Mark
			saved.Skip = int64(min(s.SuggestSkip(backup.Time, now), math.MaxInt64))
		}
		if s.HasSeries() {
			saved.Series = new(s.SeriesCount())
		} else if s.Kind == ids.Counter && saved.left > 0 {
			saved.Next = strconv.FormatInt(s.Value(s.Mark), 10)
		}
		all = append(all, saved)
	}
	return backup, all, nil
}

// RankSkips returns the sequences that need a skip, with the largest suggestion
// first. That suggestion is safe for all of them, but it would use up the ones that
// are also returned in tooSmall.
func RankSkips(sequences []SavedSequence) (ranked, tooSmall []SavedSequence) {
	ranked = slices.DeleteFunc(slices.Clone(sequences), func(s SavedSequence) bool { return !s.HasMark })
	slices.SortStableFunc(ranked, func(a, b SavedSequence) int { return cmp.Compare(b.Skip, a.Skip) })
	return ranked, slices.DeleteFunc(slices.Clone(ranked), func(s SavedSequence) bool {
		return s.left == 0 || s.left > ids.Position(ranked[0].Skip)
	})
}
