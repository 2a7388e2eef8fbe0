package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// maxRemembered bounds the sequences in a seenTable. Each takes about a kilobyte at most.
const maxRemembered = 100_000

// seenTable remembers how far each counter has got in the ranges that the proxy has passed
// on. The proxy sends that position with every later request, as the Go client does for
// the runways, so that a cluster that has gone backwards refuses and raises its alarm.
//
// Invariant: a position comes only from a reply of the cluster. No caller of the agent can
// make one up.
type seenTable struct {
	mu     sync.RWMutex
	byName map[string]remembered
}

type remembered struct {
	seen uint64
	// definition is set only for a sequence that the agent's own token may not describe.
	definition *ids.Definition
}

func (t *seenTable) get(name string) remembered {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byName[name]
}

// merge adds what a reply has shown of a sequence. If the table is full, it forgets an
// arbitrary other one.
func (t *seenTable) merge(name string, latest remembered) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r, known := t.byName[name]
	if !known {
		if t.byName == nil {
			t.byName = make(map[string]remembered)
		}
		for other := range t.byName {
			if len(t.byName) < maxRemembered {
				break
			}
			delete(t.byName, other)
		}
	}
	// Replies may arrive out of order, and a repeated key gets its old range.
	r.seen = max(r.seen, latest.seen)
	if latest.definition != nil {
		r.definition = latest.definition
	}
	t.byName[strings.Clone(name)] = r // name may be a slice of a whole request
}

// withSeen returns a copy of req that says what the agent has seen of its sequence.
func (p *Proxy) withSeen(req *idraftv1.RangeRequest) *idraftv1.RangeRequest {
	sent := proto.CloneOf(req)
	sent.Seen = p.seen.get(req.GetSequence()).seen
	return sent
}

// passRange gets a range from the cluster.
func (p *Proxy) passRange(ctx context.Context, token string, req *idraftv1.RangeRequest, reply *idraftv1.RangeResponse) error {
	err := p.conn(token).Invoke(ctx, idraftv1.IDService_Range_FullMethodName, p.withSeen(req), reply)
	if err == nil {
		p.seen.merge(req.GetSequence(), remembered{seen: reply.GetSeen()})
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
			p.seen.merge(requests[i].GetSequence(), remembered{seen: result.GetSeen()})
		}
	}
	return reply.GetResults(), nil
}

// passNext gets listed IDs of a counter from the cluster. It asks for them as a range,
// since a NextRequest cannot say what its caller has seen.
func (p *Proxy) passNext(ctx context.Context, token string, def ids.Definition, count int64, key string) ([]int64, error) {
	var reply idraftv1.RangeResponse
	if err := p.passRange(ctx, token, &idraftv1.RangeRequest{Sequence: def.Name, Count: &count, Key: key}, &reply); err != nil {
		return nil, err
	}
	granted := reply.GetRange().AsRange()
	if granted.Count != count {
		return nil, fmt.Errorf("bad reply from the cluster: %d IDs came where %d were asked for", granted.Count, count)
	}
	return slices.AppendSeq(make([]int64, 0, count), granted.All()), nil
}

// describeFor returns the definition of a sequence that the caller may allocate from, and
// the agent's own token may not. Once a sequence has issued an ID, the settings that shape
// its IDs never change, so from then on it asks the cluster only once.
func (p *Proxy) describeFor(ctx context.Context, token, name string) (ids.Definition, error) {
	if def := p.seen.get(name).definition; def != nil {
		return *def, nil
	}
	reply, err := idraftv1.NewIDServiceClient(p.conn(token)).Describe(ctx, &idraftv1.DescribeRequest{Sequence: name})
	if err != nil {
		return ids.Definition{}, err
	}
	def, err := reply.GetDefinition().AsDefinition()
	if err == nil && !reply.GetProvisional() {
		def.Description = ""
		p.seen.merge(name, remembered{definition: &def})
	}
	return def, err
}
