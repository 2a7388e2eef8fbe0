package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Options says how to call an idraft cluster.
type Options struct {
	// Client must have admin rights. Its Unbuffered is ignored in favour of Buffered.
	Client client.Config
	// Front is client (the default), grpc (a plain unary stub), http or redis.
	Front string
	// FrontAddress is the HOST:PORT of an http or redis front, which a cluster
	// does not advertise. For grpc it overrides the choice of the leader.
	FrontAddress string
	Mode         ids.Mode
	Buffered     bool
	// Sequences is how many to spread the calls over; the default is 1.
	Sequences int
	// Count is the size of the range that a call takes, or 0 for one ID by Next.
	Count int64
	// Notef, if set, receives a message about what the target leaves behind in the cluster.
	Notef func(format string, args ...any)
}

// Validate reports options that do not go together.
func (o Options) Validate() error {
	front := cmp.Or(o.Front, "client")
	switch {
	case o.Sequences < 0 || o.Count < 0:
		return errors.New("sequences and count cannot be negative")
	case front != "client" && front != "grpc" && front != "http" && front != "redis":
		return fmt.Errorf("there is no front %q", front)
	case o.Buffered && (front != "client" || o.Mode != ids.Unique || o.Count != 0):
		return errors.New("only single IDs of a unique sequence, through the client front, are buffered")
	case front == "client" && o.FrontAddress != "":
		return errors.New("the client front takes endpoints, not a front address")
	case (front == "http" || front == "redis") && o.FrontAddress == "":
		return fmt.Errorf("the %s front needs a front address, best the leader's", front)
	case front == "redis" && o.Mode == ids.Gapless:
		return errors.New("the redis front does not serve gapless sequences")
	}
	return nil
}

// Idraft returns a target that creates sequences under a random prefix and calls
// them round-robin. Closing it deletes them, unless they are more than [MaxDeleted].
func Idraft(ctx context.Context, o Options) (Target, error) {
	if err := o.Validate(); err != nil {
		return Target{}, err
	}
	o.Sequences = max(o.Sequences, 1)
	o.Client.Unbuffered = !o.Buffered
	o.Client.Timeout = cmp.Or(o.Client.Timeout, 10*time.Second)
	if o.Notef == nil {
		o.Notef = func(string, ...any) {}
	}
	c, err := client.New(o.Client)
	if err != nil {
		return Target{}, err
	}
	own := newSequences(c, o)
	cleanUp := func() {
		own.remove(context.WithoutCancel(ctx))
		c.Close()
	}
	var f front
	if err = own.create(ctx); err == nil {
		f, err = openFront(ctx, c, o, own.names)
	}
	if err != nil {
		cleanUp()
		return Target{}, err
	}

	// Callers start at sequences far apart (by the golden ratio), or they would all call
	// the same sequence at about the same time.
	stride := o.Sequences*618/1000 | 1
	target := Target{
		Open: func(caller int) (Call, error) {
			call, next := f.open(), caller*stride%o.Sequences
			if o.Sequences == 1 {
				return func(ctx context.Context) (ids.Range, error) { return call(ctx, 0) }, nil
			}
			return func(ctx context.Context) (ids.Range, error) {
				sequence := next
				next = (next + 1) % o.Sequences
				return call(ctx, sequence)
			}, nil
		},
		Close: func() {
			f.close()
			cleanUp()
		},
	}
	if o.Sequences > 1 {
		target.Sequence = func(caller, call int) int { return (caller*stride + call) % o.Sequences }
	}
	return target, nil
}

// Redis returns a target in which each caller sends INCR key over its own connection,
// without pipelining. The server may be idraft or Redis itself.
func Redis(address, token, key string) Target {
	f := redisFront(Options{FrontAddress: address, Client: client.Config{Token: token}}, []string{key})
	return Target{Close: f.close, Open: func(int) (Call, error) {
		call := f.open()
		return func(ctx context.Context) (ids.Range, error) { return call(ctx, 0) }, nil
	}}
}

const (
	// MaxDeleted is the most sequences that a target deletes, since each takes a log entry.
	MaxDeleted = 100

	importBatch = 1000
)

// sequences creates and deletes the sequences of one target.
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
