package proxy

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// maxRemembered bounds the counters in a seenTable. Each takes about a kilobyte at most.
const maxRemembered = 100_000

// seenTable remembers how far each counter has got in the ranges that the proxy has passed
// on. The proxy sends that position with every later request, as the Go client does for
// the runways, so that a cluster that has gone backwards refuses and raises its alarm.
//
// Invariant: a position comes only from a reply of the cluster. No caller of the agent can
// put one here. The SDKs keep their own, and their calls of Draw are passed on as they are.
type seenTable struct {
	mu       sync.RWMutex
	counters map[counter]remembered
}

// counter names a sequence, or one of its series, in the words of a request.
type counter struct{ sequence, scope, date string }

func counterOf(req *idraftv1.RangeRequest) counter {
	return counter{req.GetSequence(), req.GetSeries().GetScope(), req.GetSeries().GetDate()}
}

type remembered struct {
	// seen is a position within period, which is empty unless the sequence resets.
	seen   uint64
	period string
	// definition is set only for a sequence that the agent's own token may not describe.
	definition *ids.Definition
	// served says that the agent has served an ID of the sequence by itself.
	served bool
}

func (t *seenTable) get(c counter) remembered {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.counters[c]
}

// merge adds what a reply has shown of a counter. If the table is full, it forgets an
// arbitrary other one.
func (t *seenTable) merge(c counter, latest remembered) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r, known := t.counters[c]
	if !known {
		if t.counters == nil {
			t.counters = make(map[counter]remembered)
		}
		for other := range t.counters {
			if len(t.counters) < maxRemembered {
				break
			}
			delete(t.counters, other)
		}
	}
	switch {
	case latest.definition != nil:
		r.definition = latest.definition
	case latest.served:
		r.served = true
	case latest.period != r.period:
		r.seen, r.period = latest.seen, latest.period
	default: // replies may arrive out of order, and a repeated key gets its old range
		r.seen = max(r.seen, latest.seen)
	}
	// The names may be slices of a whole request.
	t.counters[counter{strings.Clone(c.sequence), strings.Clone(c.scope), strings.Clone(c.date)}] = r
}

func (p *Proxy) tableOf(c counter) *seenTable {
	if c.scope != "" || c.date != "" {
		return &p.seenSeries
	}
	return &p.seen
}

// remember records the reply to req. A repeated key may have got its range in a period that has
// ended, which does not take the place of a later one.
func (p *Proxy) remember(req *idraftv1.RangeRequest, seen uint64, period *idraftv1.Period) {
	c := counterOf(req)
	table := p.tableOf(c)
	if req.GetKey() != "" && period != nil && period.GetFirstDay() < table.get(c).period && time.Now().After(period.GetEndTime().AsTime()) {
		return
	}
	table.merge(c, remembered{seen: seen, period: period.GetFirstDay()})
}

// hasServed reports whether the agent remembers serving an ID of a sequence by itself. Until a
// sequence has issued one, it may be created again in another way.
func (p *Proxy) hasServed(name string) bool { return p.seen.get(counter{sequence: name}).served }

func (p *Proxy) markServed(name string) {
	if !p.hasServed(name) {
		p.seen.merge(counter{sequence: name}, remembered{served: true})
	}
}

// withSeen returns a copy of req that says what the agent has seen of its counter.
func (p *Proxy) withSeen(req *idraftv1.RangeRequest) *idraftv1.RangeRequest {
	c, sent := counterOf(req), proto.CloneOf(req)
	known := p.tableOf(c).get(c)
	sent.Seen, sent.SeenPeriod = known.seen, known.period
	return sent
}

// passRange gets a range from the cluster.
func (p *Proxy) passRange(ctx context.Context, token string, req *idraftv1.RangeRequest, reply *idraftv1.RangeResponse) error {
	err := p.conn(token).Invoke(ctx, idraftv1.IDService_Range_FullMethodName, p.withSeen(req), reply)
	if err == nil {
		p.remember(req, reply.GetSeen(), reply.GetPeriod())
	}
	return err
}

// passBatch gets ranges from the cluster, and returns one result for each request.
func (p *Proxy) passBatch(ctx context.Context, token string, requests []*idraftv1.RangeRequest) ([]*idraftv1.RangeResult, error) {
	batch := &idraftv1.BatchRequest{Requests: make([]*idraftv1.RangeRequest, len(requests)), RefuseIndividually: true}
	for i, req := range requests {
		batch.Requests[i] = p.withSeen(req)
	}
	reply, err := idraftv1.NewIDServiceClient(p.conn(token)).Batch(ctx, batch)
	if err != nil {
		return nil, err
	}
	if len(reply.GetResults()) != len(requests) {
		return nil, errors.New("bad reply from the cluster: a batch came back with another length")
	}
	for i, result := range reply.GetResults() {
		if result.GetError() == nil {
			p.remember(requests[i], result.GetSeen(), result.GetPeriod())
		}
	}
	return reply.GetResults(), nil
}

// describeFor returns the definition of a sequence that the caller may allocate from, and
// the agent's own token may not. Once a sequence has issued an ID, the settings that shape
// its IDs never change, so from then on it asks the cluster only once.
func (p *Proxy) describeFor(ctx context.Context, token, name string) (ids.Definition, error) {
	if def := p.seen.get(counter{sequence: name}).definition; def != nil {
		return *def, nil
	}
	reply, err := idraftv1.NewIDServiceClient(p.conn(token)).Describe(ctx, &idraftv1.DescribeRequest{Sequence: name})
	if err != nil {
		return ids.Definition{}, err
	}
	def, err := reply.GetDefinition().AsDefinition()
	if err == nil && !reply.GetProvisional() {
		def.Description = ""
		p.seen.merge(counter{sequence: name}, remembered{definition: &def})
	}
	return def, err
}
