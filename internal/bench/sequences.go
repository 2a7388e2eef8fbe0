package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// MaxDeleted is the most sequences that a target deletes, since each takes a log entry.
	MaxDeleted = 100

	importBatch = 1000
)

// sequences is those that one target makes for itself.
type sequences struct {
	admin   idraftv1.AdminServiceClient
	options Options
	prefix  string
	names   []string // of those created so far
}

func newSequences(c *client.Client, o Options) *sequences {
	return &sequences{admin: idraftv1.NewAdminServiceClient(c.Conn()), options: o, prefix: "bench-" + strings.ToLower(rand.Text()[:10]) + "-"}
}

func (s *sequences) create(ctx context.Context) error {
	for from := 0; from < s.options.Sequences; from += importBatch {
		request := &idraftv1.ImportRequest{}
		for i := from; i < min(from+importBatch, s.options.Sequences); i++ {
			d := ids.DefineCounter(s.prefix + strconv.Itoa(i))
			d.Mode, d.MaxRange = s.options.Mode, max(d.MaxRange, s.options.Count)
			request.Counters = append(request.Counters, &idraftv1.ImportedCounter{Definition: idraftv1.NewDefinition(d), Next: d.Start})
		}
		response, err := s.admin.Import(ctx, request)
		if err != nil {
			return fmt.Errorf("create sequences: %w", err)
		}
		results := response.GetResults()
		for i, result := range results {
			if result.GetError() == nil {
				s.names = append(s.names, request.Counters[i].GetDefinition().GetName())
			}
		}
		if i := slices.IndexFunc(results, func(r *idraftv1.ImportResult) bool { return r.GetError() != nil }); i >= 0 {
			return fmt.Errorf("create sequences: %s", results[i].GetError().GetMessage())
		}
	}
	return nil
}

func (s *sequences) remove(ctx context.Context) {
	if len(s.names) == 0 {
		return
	}
	if len(s.names) > MaxDeleted {
		s.options.Notef("Left %d sequences named %s* in the cluster.", len(s.names), s.prefix)
		return
	}
	for _, name := range s.names {
		if _, err := s.admin.DeleteSequence(ctx, &idraftv1.DeleteSequenceRequest{Name: name, RequestId: rand.Text()}); err != nil {
			s.options.Notef("Could not delete all sequences named %s*: %v", s.prefix, err)
			return
		}
	}
	s.options.Notef("Deleted the sequences named %s*. Each leaves a tombstone that keeps its mark.", s.prefix)
}

// requestKeys returns one caller's source of request keys, which are empty unless the mode wants them.
func requestKeys(mode ids.Mode) func() string {
	if mode != ids.Gapless {
		return func() string { return "" }
	}
	prefix, n := rand.Text()[:16], int64(0)
	return func() string {
		n++
		return prefix + strconv.FormatInt(n, 36)
	}
}
