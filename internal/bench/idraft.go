package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
)

// Options says how to call an idraft cluster.
type Options struct {
	// Client reaches the cluster as an admin. Buffered overrides its Unbuffered.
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
	// Notef, if set, is told what the target leaves in the cluster.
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

// draw is a [Call] on the sequence of that index.
type draw func(ctx context.Context, sequence int) (ids.Range, error)

// front is one way into the cluster.
type front struct {
	open  func() draw
	close func()
}

// Idraft returns a target that takes its calls round sequences of its own,
// which it creates under a random prefix. Closing it deletes them, unless they
// are more than [MaxDeleted].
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
	leave := func() {
		own.remove(context.WithoutCancel(ctx))
		c.Close()
	}
	var f front
	if err = own.create(ctx); err == nil {
		f, err = openFront(ctx, c, o, own.names)
	}
	if err != nil {
		leave()
		return Target{}, err
	}

	// Callers begin far apart, or they would move over the sequences in a pack.
	stride := o.Sequences*618/1000 | 1
	target := Target{
		Open: func(caller int) (Call, error) {
			draw, next := f.open(), caller*stride%o.Sequences
			if o.Sequences == 1 {
				return func(ctx context.Context) (ids.Range, error) { return draw(ctx, 0) }, nil
			}
			return func(ctx context.Context) (ids.Range, error) {
				sequence := next
				next = (next + 1) % o.Sequences
				return draw(ctx, sequence)
			}, nil
		},
		Close: func() {
			f.close()
			leave()
		},
	}
	if o.Sequences > 1 {
		target.Sequence = func(caller, call int) int { return (caller*stride + call) % o.Sequences }
	}
	return target, nil
}

func openFront(ctx context.Context, c *client.Client, o Options, names []string) (front, error) {
	switch o.Front {
	case "grpc":
		return grpcFront(ctx, c, o, names)
	case "http":
		return httpFront(o, names), nil
	case "redis":
		return redisFront(o, names), nil
	default:
		return clientFront(ctx, c, o, names)
	}
}

func single(id int64) ids.Range { return ids.Range{First: id, Count: 1, Increment: 1} }
