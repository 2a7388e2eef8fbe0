package alloc

import (
	"sync"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// maxSharedTraits bounds the definitions that a host remembers. Past it, all are forgotten, and
// only the windows that are made afterwards share with each other.
const maxSharedTraits = 4096

// host is what all the windows of a Leader have in common.
type host struct {
	// reserve queues a command for the log without blocking. Once the command is
	// committed, the callback gets its result. If the Leadership ends first, the callback is
	// never called.
	reserve func(*fsm.Reserve, func(fsm.Result))
	archive ceilings
	// failNode stops the node after an invariant has been broken.
	failNode func(error)
	// began is the moment from which demand counts time.
	began time.Time

	sharing sync.Mutex
	shared  map[ids.Definition]*traits
}

// traits is the part of a window that never changes, and so is read without its lock. Most sequences
// of a large cluster differ only in name and description, and their windows share one.
type traits struct {
	*host
	kind ids.Kind
	mode ids.Mode
	// fixed is the definition as the window first saw it, for the attributes that never change. It
	// has no name and no description; see [window.named].
	fixed *ids.Definition

	// Traits with any of the following belong to one window.

	// series is zero in a sequence's own window.
	series ids.Series
	// periods is set only in the own window of a sequence that resets, and formatter only in that
	// of one with a format.
	periods   *periods
	formatter *ids.Formatter
	// scrambler is set only for a scrambled sequence, and generator only for a Snowflake
	// sequence.
	scrambler func() (*ids.Scrambler, error)
	generator *generator
}

// sharedTraits returns the traits that follow from a definition, whatever its name.
func (h *host) sharedTraits(def ids.Definition) *traits {
	def.Name, def.Description = "", ""
	h.sharing.Lock()
	defer h.sharing.Unlock()
	t := h.shared[def]
	if t == nil {
		if h.shared == nil || len(h.shared) >= maxSharedTraits {
			h.shared = make(map[ids.Definition]*traits)
		}
		t = &traits{host: h, kind: def.Kind, mode: def.Mode, fixed: new(def)}
		h.shared[def] = t
	}
	return t
}

// traitsOf returns the traits of a sequence's own window.
func (h *host) traitsOf(s *fsm.Sequence) (_ *traits, err error) {
	shared := h.sharedTraits(s.Definition)
	if s.Reset == ids.Never && s.TextFormat == "" && s.Kind != ids.Scrambled && s.Kind != ids.Snowflake {
		return shared, nil
	}
	t := new(*shared)
	if s.Reset != ids.Never {
		t.periods, err = newPeriods(s)
	}
	if s.TextFormat != "" {
		t.formatter = s.Formatter()
	}
	switch s.Kind {
	case ids.Scrambled:
		key := s.ScrambleKey
		t.scrambler = sync.OnceValues(func() (*ids.Scrambler, error) { return ids.NewScrambler(*t.fixed, []byte(key)) })
	case ids.Snowflake:
		t.generator = &generator{lock: make(chan struct{}, 1)}
	default:
	}
	return t, err
}

// named returns a shared definition with the name of w's sequence. Messages need that, so a check
// that fails on the shared one is repeated on this copy.
func (w *window) named(shared *ids.Definition) ids.Definition {
	def := *shared
	def.Name = w.name
	return def
}
