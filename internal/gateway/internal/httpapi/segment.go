package httpapi

import (
	"math"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/source"
)

// maxSegmentID leaves room above a segment. Tinyid's client adds delta before it
// compares with maxId, and again on each call until it has a new segment, so near
// the top of int64 it would wrap around and hand out negative IDs.
const maxSegmentID = math.MaxInt64 - 1<<40

// segment is every x with CurrentID < x <= MaxID and x % Delta == Remainder.
type segment struct {
	CurrentID int64 `json:"currentId"`
	LoadingID int64 `json:"loadingId"`
	MaxID     int64 `json:"maxId"`
	Delta     int64 `json:"delta"`
	Remainder int64 `json:"remainder"`
}

func checkSegmented(name string, shape source.Shape) error {
	switch {
	case shape.Kind != ids.Counter:
		return ids.ErrInvalid.Errorf("sequence %q is of the kind %s, and only a plain counter has segments", name, shape.Kind)
	case shape.Increment > math.MaxInt32:
		return ids.ErrInvalid.Errorf("the increment of sequence %q does not fit in the 32 bits of Tinyid's delta", name)
	}
	return checkNumeric(name, shape)
}

// newSegment returns the segment that holds exactly the IDs of r.
func newSegment(r ids.Range) (segment, error) {
	if r.Last() > maxSegmentID {
		return segment{}, ids.ErrExhausted.Errorf("a segment cannot end above %d, where Tinyid's client could overflow: use nextId", int64(maxSegmentID))
	}
	current := r.First - 1
	return segment{
		CurrentID: current,
		LoadingID: current + (r.Last()-current)/5,
		MaxID:     r.Last(),
		Delta:     r.Increment,
		Remainder: r.First % r.Increment,
	}, nil
}

func (s segment) String() string {
	return idList{s.CurrentID, s.LoadingID, s.MaxID, s.Delta, s.Remainder}.String()
}
