package operate

import (
	"maps"
	"slices"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// Skips says how far a restore moves each sequence past its mark in the backup.
type Skips struct {
	// All is a number of IDs, for every sequence that is not named below.
	All *int64
	// Named holds numbers of IDs by sequence.
	Named map[string]int64
	// Next holds the exact next IDs of gapless sequences.
	Next map[string]int64
}

// Given reports whether there is any skip, without which nothing is restored.
func (k Skips) Given() bool { return k.All != nil || len(k.Named) > 0 }

// names lists the sequences that k names, in order.
func (k Skips) names() []string {
	return slices.Concat(slices.Sorted(maps.Keys(k.Named)), slices.Sorted(maps.Keys(k.Next)))
}

// of returns how many values s skips.
func (k Skips) of(s *fsm.Sequence) (ids.Position, error) {
	skip, named := k.Named[s.Name]
	next, exact := k.Next[s.Name]
	switch {
	case !s.Kind.Counts() && (named || exact):
		return 0, ids.ErrInvalid.Errorf("%q is a %v sequence, which has no mark to skip from", s.Name, s.Kind)
	case !s.Kind.Counts():
		return 0, nil
	case named && exact:
		return 0, ids.ErrInvalid.Errorf("%q has both a skip and a next ID: give one", s.Name)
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

// skipTo is for gapless sequences alone. Of the others, clients may hold ranges
// that are in nobody's books yet.
func skipTo(s *fsm.Sequence, next int64) (ids.Position, error) {
	if s.Kind != ids.Counter || s.Mode != ids.Gapless {
		return 0, ids.ErrInvalid.Errorf("only a gapless counter takes an exact next ID: give %q a skip", s.Name)
	}
	p := s.PositionFrom(next)
	switch {
	case p >= s.Capacity() || s.Value(p) != next:
		return 0, ids.ErrInvalid.Errorf("%d is not a value of %q, which goes from %d to %d in steps of %d", next, s.Name, s.Start, s.Max, s.Increment)
	case p < s.Mark:
		return 0, ids.ErrInvalid.Errorf("%q cannot go on from %d: the backup shows IDs up to %d as issued", s.Name, next, s.Value(s.Mark-1))
	}
	return p - s.Mark, nil
}
