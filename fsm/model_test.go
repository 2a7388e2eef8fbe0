package fsm

// This file holds what the property tests know about commands. A new command
// needs an entry in generators and a case in model.apply.

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/idraft/idraft/ids"
)

// smallLimits are low enough for a short run to reach each of them.
var smallLimits = limits{sequences: 4, keysPerSequence: 4, keys: 6, workersPerSequence: 3, workers: 4, tokens: 2, series: 12}

// generator draws from few names, keys and numbers, so that they collide.
type generator struct {
	*rand.Rand
	model *model
	// newest is the newest version of the commands that are drawn.
	newest Version
}

func oneOf[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// The names are prefixes of each other, as their records' keys then are.
func (g generator) name() string      { return oneOf(g, "a", "a", "ab", "ab", "a b", "b", "c") }
func (g generator) tokenName() string { return oneOf(g, "a", "ab", "b") }
func (g generator) request() string   { return oneOf(g, "", "r1", "r2") }

// definition mostly keeps the fixed fields of a sequence that exists.
func (g generator) definition() ids.Definition {
	d := ids.DefineCounter(g.name())
	if d.Name == leasedName && g.IntN(8) > 0 {
		return g.snowflake()
	}
	d.Mode = oneOf(g, ids.Unique, ids.Ordered, ids.Gapless, ids.Gapless)
	d.Start = oneOf[int64](g, 0, 0, 1, 100, math.MaxInt64-50, math.MaxInt64)
	d.Increment = oneOf[int64](g, 1, 1, 1, 7, 1<<61, math.MaxInt64)
	if s := g.model.sequences[d.Name]; s != nil {
		d.Mode = oneOf(g, s.def.Mode, s.def.Mode, s.def.Mode, d.Mode)
		d.Start = oneOf(g, s.def.Start, s.def.Start, s.def.Start, d.Start)
		d.Increment = oneOf(g, s.def.Increment, s.def.Increment, s.def.Increment, d.Increment)
	}
	d.Max = oneOf(g, math.MaxInt64, math.MaxInt64, d.Start+min(g.Int64N(60), math.MaxInt64-d.Start))
	d.RangeSize = 1 + g.Int64N(3)
	d.MaxRange = oneOf[int64](g, 3, math.MaxInt64)
	d.KeyRetention = oneOf(g, time.Second, 10*time.Second, time.Hour)
	return d
}

var generators = map[opcode]struct {
	weight int
	draw   func(generator) Command
}{
	opOpen: {1, func(generator) Command { return &Open{} }},
	opCreate: {6, func(g generator) Command {
		return &Create{Definition: g.definition(), IfMissing: g.IntN(3) == 0, Request: g.request()}
	}},
	opUpdate:     {3, func(g generator) Command { return &Update{Definition: g.definition()} }},
	opDelete:     {2, func(g generator) Command { return &Delete{Name: g.name(), Request: g.request()} }},
	opExpireKeys: {1, func(g generator) Command { return &ExpireKeys{Name: g.name()} }},
	// No sequence of this model resets. TestNoSeriesRepeatsAPosition has those that do.
	opClosePeriods: {1, func(g generator) Command { return &ClosePeriods{Name: g.name(), Current: 2027_03_01} }},
	opReleaseHold:  {1, func(g generator) Command { return &ReleaseHold{Name: g.name()} }},
	// Nor does any keep a ledger. TestTheLedgerAgreesWithItsModel has one that does.
	opVoid:       {1, func(g generator) Command { return &Void{Name: g.name(), Admin: true} }},
	opTrimLedger: {1, func(g generator) Command { return &TrimLedger{Name: g.name()} }},
	opRaise: {2, func(g generator) Command {
		return &Raise{Name: g.name(), To: oneOf(g, math.MinInt64, g.Int64N(20), g.Int64N(200), math.MaxInt64-g.Int64N(60))}
	}},
	opImport: {4, func(g generator) Command {
		def := g.definition()
		for def.Kind != ids.Counter {
			def = g.definition()
		}
		return &Import{
			Definition: def,
			Next:       oneOf(g, -1, g.Int64N(20), g.Int64N(20), g.Int64N(200), math.MaxInt64-g.Int64N(60)),
			Skip:       oneOf[int64](g, -1, 0, 0, 0, 3, 3, math.MaxInt64),
			Force:      g.IntN(4) == 0,
		}
	}},
	opReserve: {8, func(g generator) Command {
		return &Reserve{Name: g.name(), Count: oneOf[ids.Position](g, 0, 1, 1, 2, 3, 5, 20, 1<<62, math.MaxUint64)}
	}},
	opAcquire: {6, func(g generator) Command {
		return &Acquire{Name: g.leasedName(), ID: g.leaseID(), Request: g.request(), Now: g.clusterTime()}
	}},
	opRenew: {4, func(g generator) Command {
		return &Renew{Name: g.leasedName(), Worker: ids.Worker(g.IntN(3)), ID: g.leaseID(), Now: g.clusterTime(), Grow: g.IntN(2) == 0}
	}},
	opRelease: {3, func(g generator) Command {
		last := oneOf(g, -1, ids.Tick(g.IntN(60)), math.MaxInt64)
		return &Release{Name: g.leasedName(), Worker: ids.Worker(g.IntN(3)), ID: g.leaseID(), Last: last}
	}},
	opPutToken:    {2, func(g generator) Command { return putToken(g.tokenName(), oneOf(g, "h1", "h2", "h3")) }},
	opRevokeToken: {1, func(g generator) Command { return &RevokeToken{Name: g.tokenName()} }},
	opUpdateToken: {1, func(g generator) Command {
		return &UpdateToken{Name: g.tokenName(), Keys: &Share{Set: true, Max: g.Int64N(3)}}
	}},
	opBeginShares:  {1, func(generator) Command { return &BeginShares{} }},
	opBeginDigests: {1, func(generator) Command { return &BeginDigests{} }},
	opLiftGuard:    {1, func(generator) Command { return &LiftGuard{} }},
	opEnableArchive: {3, func(g generator) Command {
		return &EnableArchive{Settings: g.settings(), ID: g.archiveID(), After: Record{Number: oneOf[uint64](g, 0, 0, 5)}}
	}},
	opChangeArchive: {1, func(g generator) Command { return &ChangeArchive{Settings: g.settings()} }},
	opDetachArchive: {1, func(g generator) Command { return &DetachArchive{ID: g.archiveID()} }},
	opNoteAddresses: {1, func(generator) Command { return &NoteAddresses{Addresses: "a"} }},
	opPlanRecord: {8, func(g generator) Command {
		return &PlanRecord{Number: g.model.archive.stored + oneOf[uint64](g, 1, 1, 1, 1, 0, 2), Nonce: g.nonce(), Closing: g.IntN(12) == 0}
	}},
	opConfirmRecord: {8, func(g generator) Command { return &ConfirmRecord{Nonce: g.nonce(), Full: g.IntN(2) == 0, Bytes: 10} }},
	opLiftCeiling: {5, func(g generator) Command {
		return &LiftCeiling{Name: g.name(), To: oneOf(g, ids.Position(g.IntN(30)), ids.Position(g.IntN(300)), math.MaxUint64)}
	}},
	opCoverWorkers: {4, func(g generator) Command {
		return &CoverWorkers{Name: g.leasedName(), Workers: []ids.Worker{ids.Worker(g.IntN(3)), ids.Worker(g.IntN(6))}, To: ids.Tick(g.IntN(80))}
	}},
	opGrant: {20, func(g generator) Command {
		return &Grant{
			Name:  g.name(),
			Key:   oneOf(g, fmt.Sprint("k", g.IntN(6)), longKey(fmt.Sprint(g.IntN(6)))),
			Count: oneOf[int64](g, -1, 0, 0, 1, 1, 1, 2, 2, 4, math.MaxInt64),
			Seen:  oneOf[ids.Position](g, 0, 0, 0, 1, 10),
		}
	}},
}

func (g generator) command() Command {
	var urn []opcode
	for op, kind := range generators {
		if commands[op].feature.Since <= g.newest {
			urn = append(urn, slices.Repeat([]opcode{op}, kind.weight)...)
		}
	}
	slices.Sort(urn)
	return generators[oneOf(g, urn...)].draw(g)
}

// model is the state in its plainest form, with arithmetic that cannot overflow.
type model struct {
	uptime    time.Duration
	sequences map[string]*modelSequence
	tokens    map[string]string // hashes by name
	archive   modelArchive
}

type modelSequence struct {
	def     ids.Definition
	mark    ids.Position
	deleted bool
	request string
	keys    []modelKey // oldest first
	workers map[ids.Worker]worker
	// ceiling is the position that the old system must stay under; nil before an import.
	ceiling *ids.Position
	// limit and covered are the ceilings that an archive gives the mark and the workers.
	limit   *modelCeiling
	covered map[ids.Worker]*modelCeiling
}

type modelKey struct {
	key      string
	from, to ids.Position
	uptime   time.Duration
}

// outcome is the part of a Result that the model predicts.
type outcome struct {
	refused  ids.Reason
	from, to ids.Position
	created  bool
	lease    ids.Lease
}

func newModel() *model {
	return &model{sequences: make(map[string]*modelSequence), tokens: make(map[string]string)}
}

// valuesUpTo counts the values of d that are at most id, whatever its max.
func valuesUpTo(d ids.Definition, id int64) ids.Position {
	if id < d.Start {
		return 0
	}
	n := new(big.Int).Sub(big.NewInt(id), big.NewInt(d.Start))
	return ids.Position(n.Add(n.Div(n, big.NewInt(d.Increment)), big.NewInt(1)).Uint64())
}

func sameFixedFields(a, b ids.Definition) bool {
	return a.Kind == b.Kind && a.Mode == b.Mode && a.Start == b.Start && a.Increment == b.Increment
}

func (m *model) apply(cmd Command) outcome {
	switch cmd := cmd.(type) {
	case *Open, *LiftGuard, *BeginShares, *BeginDigests, *ClosePeriods:
		return outcome{}
	case *ReleaseHold:
		if s := m.sequences[cmd.Name]; s == nil || s.deleted {
			return outcome{refused: ids.ErrNotFound}
		}
		return outcome{refused: ids.ErrConflict}
	case *Void:
		return m.on(cmd.Name, func(*modelSequence) outcome { return outcome{refused: ids.ErrInvalid} })
	case *TrimLedger:
		return m.on(cmd.Name, func(*modelSequence) outcome { return outcome{refused: ids.ErrInvalid} })
	case *PutToken:
		return m.putToken(cmd.Token)
	case *UpdateToken:
		if m.tokens[cmd.Name] == "" {
			return outcome{refused: ids.ErrNotFound}
		}
		return outcome{}
	case *RevokeToken:
		if m.tokens[cmd.Name] == "" {
			return outcome{refused: ids.ErrNotFound}
		}
		delete(m.tokens, cmd.Name)
		return outcome{}
	case *Create:
		return m.create(cmd)
	case *Update:
		return m.change(cmd.Definition.Name, func(s *modelSequence) outcome { return s.redefine(cmd.Definition) })
	case *Delete:
		return m.delete(cmd)
	case *Raise:
		return m.change(cmd.Name, func(s *modelSequence) outcome { return s.raise(cmd.To) })
	case *Import:
		return m.takeOver(cmd)
	case *Reserve:
		return m.change(cmd.Name, func(s *modelSequence) outcome { return s.reserve(cmd.Count, m.room(s)) })
	case *Grant:
		return m.on(cmd.Name, func(s *modelSequence) outcome { return m.grant(s, cmd) })
	case *Acquire:
		return m.onLeased(cmd.Name, cmd.Now, func(s *modelSequence) outcome { return m.acquire(s, cmd) })
	case *Renew:
		return m.onLeased(cmd.Name, cmd.Now, func(s *modelSequence) outcome { return m.renew(s, cmd) })
	case *Release:
		if s := m.sequences[cmd.Name]; s != nil {
			s.release(cmd)
		}
		return outcome{}
	case *ExpireKeys:
		if s := m.sequences[cmd.Name]; s != nil {
			m.dropKeys(s, dropPerExpiry)
			m.saved(s)
		}
		return outcome{}
	case *EnableArchive:
		return m.enable(cmd)
	case *ChangeArchive:
		return conflictUnless(m.archive.url == cmd.Settings.URL)
	case *NoteAddresses:
		return conflictUnless(m.archive.url != "")
	case *DetachArchive:
		if m.archive.id == cmd.ID {
			m.archive.url, m.archive.pending = "", nil
		}
		return outcome{}
	case *PlanRecord:
		return m.plan(cmd)
	case *ConfirmRecord:
		return m.confirm(cmd)
	case *LiftCeiling:
		return m.on(cmd.Name, func(s *modelSequence) outcome { return m.liftCeiling(s, cmd.To) })
	case *CoverWorkers:
		return m.on(cmd.Name, func(s *modelSequence) outcome { return m.cover(s, cmd) })
	}
	panic(fmt.Sprintf("the model does not know %T", cmd))
}

func (m *model) putToken(token Token) outcome {
	for name, hash := range m.tokens {
		if (name == token.Name) != (hash == token.Hash) {
			return outcome{refused: ids.ErrExists}
		}
	}
	if m.tokens[token.Name] == "" && len(m.tokens) == smallLimits.tokens {
		return outcome{refused: ids.ErrLimit}
	}
	m.tokens[token.Name] = token.Hash
	return outcome{}
}

func (m *model) on(name string, do func(*modelSequence) outcome) outcome {
	if s := m.sequences[name]; s != nil && !s.deleted {
		return do(s)
	}
	return outcome{refused: ids.ErrNotFound}
}

// change is on for a command that writes the sequence unless it is refused.
func (m *model) change(name string, do func(*modelSequence) outcome) outcome {
	o := m.on(name, do)
	if o.refused == "" {
		m.saved(m.sequences[name])
	}
	return o
}

func newModelSequence(def ids.Definition) *modelSequence {
	return &modelSequence{def: def, workers: make(map[ids.Worker]worker), covered: make(map[ids.Worker]*modelCeiling)}
}

func (m *model) create(cmd *Create) outcome {
	def := cmd.Definition
	switch s := m.sequences[def.Name]; {
	case s == nil && len(m.sequences) == smallLimits.sequences:
		return outcome{refused: ids.ErrLimit}
	case s == nil:
		m.sequences[def.Name] = newModelSequence(def)
		m.sequences[def.Name].request = cmd.Request
	case s.deleted:
		if o := s.redefine(def); o.refused != "" {
			return o
		}
		s.revive()
		s.request = cmd.Request
	case cmd.Request != "" && cmd.Request == s.request:
		return outcome{created: true}
	case !cmd.IfMissing:
		return outcome{refused: ids.ErrExists}
	case !sameFixedFields(s.def, def):
		return outcome{refused: ids.ErrConflict}
	default:
		return outcome{}
	}
	m.saved(m.sequences[def.Name])
	return outcome{created: true}
}

func (m *model) takeOver(cmd *Import) outcome {
	old := cmd.Definition
	s := m.sequences[old.Name]
	if s == nil {
		if len(m.sequences) == smallLimits.sequences {
			return outcome{refused: ids.ErrLimit}
		}
		s = newModelSequence(old)
		s.deleted = true
	}
	if s.def.Kind != ids.Counter || s.def.Increment%old.Increment != 0 || s.def.Start%old.Increment != old.Start%old.Increment {
		return outcome{refused: ids.ErrConflict}
	}
	past := new(big.Int).Mul(big.NewInt(cmd.Skip), big.NewInt(old.Increment))
	if past.Add(past, big.NewInt(cmd.Next)); cmd.Next < 0 || cmd.Skip < 0 || !past.IsInt64() {
		return outcome{refused: ids.ErrInvalid}
	}
	floor := valuesUpTo(s.def, past.Int64()-1)
	if floor >= valuesUpTo(s.def, s.def.Max) {
		return outcome{refused: ids.ErrInvalid}
	}
	switch {
	case s.ceiling == nil:
		s.ceiling = &floor
	case s.mark <= *s.ceiling:
		*s.ceiling = max(*s.ceiling, floor)
	case valuesUpTo(s.def, cmd.Next-1) <= *s.ceiling:
	case cmd.Force:
		*s.ceiling = floor
	default:
		return outcome{refused: ids.ErrConflict}
	}
	o := outcome{from: floor, to: floor, created: s.deleted}
	s.revive()
	m.sequences[old.Name], s.mark = s, max(s.mark, floor)
	m.saved(s)
	return o
}

func (m *model) delete(cmd *Delete) outcome {
	s := m.sequences[cmd.Name]
	if s == nil || s.deleted && (cmd.Request == "" || cmd.Request != s.request) {
		return outcome{refused: ids.ErrNotFound}
	}
	if !s.deleted {
		m.saved(s)
	}
	s.deleted, s.request = true, cmd.Request
	return outcome{}
}

func (s *modelSequence) left() ids.Position { return valuesUpTo(s.def, s.def.Max) - s.mark }

func (s *modelSequence) redefine(def ids.Definition) outcome {
	if !sameFixedFields(s.def, def) || valuesUpTo(def, def.Max) < s.mark {
		return outcome{refused: ids.ErrConflict}
	}
	s.def = def
	return outcome{}
}

func (s *modelSequence) raise(to int64) outcome {
	if s.def.Kind != ids.Counter {
		return outcome{refused: ids.ErrConflict}
	}
	floor := valuesUpTo(s.def, max(to, 0)-1)
	if floor >= valuesUpTo(s.def, s.def.Max) {
		return outcome{refused: ids.ErrInvalid}
	}
	s.mark = max(s.mark, floor)
	return outcome{from: floor, to: floor}
}

func (s *modelSequence) reserve(count, room ids.Position) outcome {
	if s.def.Mode == ids.Gapless || s.def.Kind == ids.Snowflake {
		return outcome{refused: ids.ErrConflict}
	}
	from := s.mark
	s.mark += min(count, s.left(), room)
	return outcome{from: from, to: s.mark}
}

func (m *model) grant(s *modelSequence, cmd *Grant) outcome {
	count := cmp.Or(cmd.Count, s.def.RangeSize)
	kept := slices.IndexFunc(s.keys, func(k modelKey) bool { return k.key == cmd.Key })
	switch {
	case s.def.Mode != ids.Gapless:
		return outcome{refused: ids.ErrInvalid}
	case kept >= 0 && cmd.Count != 0 && ids.Position(count) != s.keys[kept].to-s.keys[kept].from:
		return outcome{refused: ids.ErrKeyReused}
	case kept >= 0:
		return outcome{from: s.keys[kept].from, to: s.keys[kept].to}
	case count < 1 || count > s.def.MaxRange:
		return outcome{refused: ids.ErrInvalid}
	case m.room(s) == 0:
		return outcome{refused: ids.ErrUnavailable}
	case cmd.Seen > s.mark:
		return outcome{refused: ids.ErrBackwards}
	case m.keys() == smallLimits.keys && len(s.keys) < smallLimits.keysPerSequence:
		return outcome{refused: ids.ErrLimit}
	case ids.Position(count) > s.left():
		return outcome{refused: ids.ErrExhausted}
	}
	from := s.mark
	s.mark += ids.Position(count)
	s.keys = append(s.keys, modelKey{cmd.Key, from, s.mark, m.uptime})
	m.dropKeys(s, dropPerGrant)
	return outcome{from: from, to: s.mark}
}

func (m *model) keys() (n int) {
	for _, s := range m.sequences {
		n += len(s.keys)
	}
	return n
}

func (m *model) dropKeys(s *modelSequence, limit int) {
	for range min(limit, len(s.keys)) {
		if len(s.keys) > smallLimits.keysPerSequence || m.uptime-s.keys[0].uptime > s.def.KeyRetention {
			s.keys = s.keys[1:]
		}
	}
}
