package alloc

import (
	"context"
	"time"

	"github.com/idraft/idraft/ids"
)

// These limits on a runway are the ones that the Go client sets itself.
const (
	// runwayShareDivisor limits a runway to 1/128 of the values left, since a restart loses it.
	runwayShareDivisor = 128
	// leastScopeRunway takes the place of the range size for a scope. Most scopes are quiet, and
	// people read their numbers.
	leastScopeRunway = 16
)

const (
	// mostListedRunway limits a runway of IDs that are listed one by one, and so take memory.
	mostListedRunway = ids.MaxListed
	// leastListedRunway limits such a runway without demand, whatever the range size.
	leastListedRunway = 1000
	// maxTimedAge is how long a client may hold an ID that carries its time.
	maxTimedAge = time.Second
	// maxMintTime is how long one refill may keep the leader's Snowflake worker from other callers.
	maxMintTime = 50 * time.Millisecond
)

// DrawRequest is the request of an SDK that knows no definitions. The leader finishes the IDs,
// and says how many of them the SDK should hold.
type DrawRequest struct {
	// Count is what the caller needs now. It is 0 only in a refill.
	ListRequest
	// Refill says that the IDs are for a runway, which would like Ahead more of them than Count.
	Refill bool
	Ahead  int64
	// KeyOptional says that Key is to be ignored unless the sequence is gapless.
	KeyOptional bool
	// Numeric says that IDs which are text only are of no use to the caller.
	Numeric bool
}

// Drawn answers a DrawRequest.
type Drawn struct {
	Definition ids.Definition
	// Listed has no IDs if Range has them, or if a refill met a sequence that has no runway.
	Listed
	// Range holds the values of a counter, before its shards, prefix and width are applied.
	Range ids.Range
	// Runway is nil unless the IDs are a refill.
	Runway *RunwayLimits
}

// RunwayLimits says how many IDs a client should hold.
type RunwayLimits struct {
	// Least applies without demand, and Most with any.
	Least, Most int64
	// MaxAge is how long the IDs may be handed out. It is nil for IDs that keep for ever.
	MaxAge *time.Duration
}

// Draw returns IDs of a sequence of any kind, for one call or for a runway.
func (l *Leader) Draw(ctx context.Context, req DrawRequest) (Drawn, error) {
	w, def, err := l.windowAndDefinition(req.Sequence)
	if err == nil {
		if req.KeyOptional && def.Mode != ids.Gapless {
			req.Key = ""
		}
		err = w.checkDraw(&def, req)
	}
	switch {
	case err != nil:
		return Drawn{}, l.refuse(ctx, err)
	case !req.Refill:
		list, err := l.list(ctx, w, def, req.ListRequest)
		return Drawn{Definition: def, Listed: list}, err
	case def.Mode != ids.Unique:
		return Drawn{Definition: def}, nil
	}
	return l.refill(ctx, w, def, req)
}

func (w *window) checkDraw(def *ids.Definition, req DrawRequest) error {
	if req.Numeric && (def.Kind == ids.UUID || w.formatter != nil && !w.formatter.Numeric()) {
		return ids.ErrInvalid.Errorf("the IDs of sequence %q are text and no numbers: ask for text", def.Name)
	}
	req.Count = max(1, req.Count)
	return w.checkList(def, req.ListRequest)
}

// refill answers a checked refill of a unique sequence.
func (l *Leader) refill(ctx context.Context, w *window, def ids.Definition, req DrawRequest) (drawn Drawn, err error) {
	var now time.Time
	if def.Reset != ids.Never {
		if now, err = l.Now(ctx); err != nil {
			return Drawn{}, err
		}
	}
	ask := req.ListRequest
	// A caller that needs several IDs gets exactly those or none. A shortened refill could
	// leave the last IDs of a sequence with a caller for whom they are too few.
	if ask.refill = req.Count <= 1; ask.refill {
		ask.Count = l.refillCount(w, &def, req, now)
	}

	if drawn.Definition = def; RefillsAsRange(&def) {
		granted, err := l.oneRange(ctx, ask.forRange(&def))
		if err != nil {
			return Drawn{}, err
		}
		drawn.Range, drawn.Period, drawn.Seen = granted.Range, granted.Period, granted.Seen
	} else if drawn.Listed, err = l.list(ctx, w, def, ask); err != nil {
		return Drawn{}, err
	}
	limits := runwayLimits(&def, req.Series.Scope, drawn.Seen)
	if def.Reset != ids.Never {
		if limits.MaxAge = new(max(0, drawn.Period.End.Sub(now))); *limits.MaxAge == 0 {
			limits.Least, limits.Most = 0, 0
		}
	}
	drawn.Runway = &limits
	return drawn, checkStillOpen(w)
}

// RefillsAsRange reports whether a client can make the IDs of def from a range, with no more than
// a remainder and some padding.
func RefillsAsRange(def *ids.Definition) bool { return def.Kind == ids.Counter && def.TextFormat == "" }

// refillCount returns how many IDs to take for a refill whose caller needs at most one. The window
// may shorten that further.
func (l *Leader) refillCount(w *window, def *ids.Definition, req DrawRequest, now time.Time) int64 {
	if date := req.Series.Date; date != 0 && !now.Before(w.periods.describe(def.Reset.Period(date)).End) {
		return 1 // the client may keep no ID of a period that has ended
	}
	count := req.Count + req.Ahead
	if req.Ahead == 0 {
		// A sequence with series has no mark of its own, so each of them is taken for new.
		s, _ := l.leadership.State().Sequence(def.Name) // if it is gone, the request will be refused
		count = runwayLimits(def, req.Series.Scope, s.Mark).Least
	}
	if !RefillsAsRange(def) {
		count = min(count, w.mostListed(def, req.Series.Scope), def.MaxRange)
	}
	if def.Kind == ids.Snowflake {
		count = min(count, mostMinted(def))
	}
	return max(1, count)
}

// runwayLimits returns the limits for a series of def that has granted the values below seen. The
// end of a period is left to the caller.
func runwayLimits(def *ids.Definition, scope string, seen ids.Position) RunwayLimits {
	switch {
	case def.Kind == ids.Snowflake:
		return RunwayLimits{Most: mostMinted(def), MaxAge: new(maxTimedAge)}
	case def.Kind == ids.UUID && def.UUIDVersion == 7:
		return RunwayLimits{Most: mostListedRunway, MaxAge: new(maxTimedAge)}
	case def.Kind == ids.UUID:
		return RunwayLimits{Least: min(def.RangeSize, leastListedRunway), Most: mostListedRunway}
	}
	left := max(def.Capacity(), seen) - seen
	least, most := min(def.RangeSize, int64(left/idleShareDivisor)), int64(left/runwayShareDivisor)
	if scope != "" {
		least = min(least, leastScopeRunway)
	}
	if !RefillsAsRange(def) {
		least, most = min(least, leastListedRunway), min(most, mostListedRunway)
	}
	return RunwayLimits{Least: least, Most: most}
}

// mostMinted returns how many Snowflake IDs one refill may have.
func mostMinted(def *ids.Definition) int64 {
	return int64(max(1, min(def.Snowflake.Layout.Rate()*maxMintTime.Seconds(), mostListedRunway)))
}
