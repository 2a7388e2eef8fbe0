package page

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	pageSize = 50
	// maxLeases bounds the rows of each Snowflake sequence.
	maxLeases = 100
	// leaderlessWait is short, since the members matter most while there is no leader.
	leaderlessWait = time.Second
)

// content is what the template shows. Each part fails by itself.
type content struct {
	// Refusal takes the place of all the rest.
	Refusal string

	Query  query
	Status view.Status
	Leader string

	Sequences     []view.Sequence
	NextPageToken string
	ListError     error
	Workers       []*workers

	Decoded     *view.Decoded
	DecodeError error
}

// workers is who holds the workers of one Snowflake sequence.
type workers struct {
	Sequence string
	Leases   []view.Lease
	Omitted  int
	Error    error
}

func (h handler) gather(ctx context.Context, status view.Status, q query) content {
	c := content{Query: q, Status: status}
	if i := slices.IndexFunc(status.Members, func(m view.Member) bool { return m.Role == "leader" }); i >= 0 {
		c.Leader = status.Members[i].Name
	} else {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, leaderlessWait)
		defer cancel()
	}

	var calls sync.WaitGroup
	if q.ID != "" {
		calls.Go(func() { c.Decoded, c.DecodeError = h.decode(ctx, q) })
	}
	list, err := h.Admin.ListSequences(ctx, &idraftv1.ListSequencesRequest{PageSize: pageSize, PageToken: q.PageToken, Search: q.Search})
	c.NextPageToken, c.ListError = list.GetNextPageToken(), err
	for _, message := range list.GetSequences() {
		s := view.NewSequence(message)
		c.Sequences = append(c.Sequences, s)
		if s.Snowflake != nil {
			l := &workers{Sequence: s.Name}
			c.Workers = append(c.Workers, l)
			calls.Go(func() { h.fill(ctx, l) })
		}
	}
	calls.Wait()
	return c
}

func (h handler) fill(ctx context.Context, l *workers) {
	found, err := h.Admin.GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: l.Sequence})
	if err != nil {
		l.Error = err
		return
	}
	all := view.NewSequenceInFull(found).Leases
	l.Leases = all[:min(len(all), maxLeases)]
	l.Omitted = len(all) - len(l.Leases)
}

func (h handler) decode(ctx context.Context, q query) (*view.Decoded, error) {
	decoded, err := h.Admin.Decode(ctx, &idraftv1.DecodeRequest{Name: q.Name, Id: q.ID})
	if err != nil {
		return nil, err
	}
	return new(view.NewDecoded(decoded)), nil
}
