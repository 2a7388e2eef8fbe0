package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/idraft/idraft/chaos/internal/clock"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	horizon = time.Second
	// spareWorkers is how many workers a sequence has beyond one for each node.
	spareWorkers = 4
	// generations bounds the turns of one succession, so that the holders of a
	// run of any length fit the history's client numbers.
	generations = 3000
)

func newSnowflake(name string, policy ids.ClockPolicy, nodes int) (ids.Definition, error) {
	// With 8 IDs to a tick, a small burst has to borrow. No clock fault reaches either end of this time.
	layout, err := ids.NewLayout("time:41,rollback:2,worker:16,sequence:3", 10*time.Millisecond, time.Unix(0, 0))
	def := ids.DefineSnowflake(name, layout)
	def.Snowflake.ClockPolicy, def.Snowflake.Horizon, def.Snowflake.LastWorker = policy, horizon, ids.Worker(nodes+spareWorkers-1)
	return def, err
}

func (w *Workload) startSnowflakes(ctx context.Context) {
	turn := max(100*time.Millisecond, w.cfg.Duration/generations)
	for _, s := range w.ofKind(ids.Snowflake) {
		clients, holders := w.newClock(), w.newClock()
		w.repeat(turn, func(random *rand.Rand) { w.liveBriefly(ctx, random, s, clients) })
		var old leftovers
		w.repeat(2*turn, func(random *rand.Rand) {
			// A successor comes at once, while the ticks borrowed before it are still ahead.
			for range 3 {
				if !w.hold(ctx, random, s, holders, &old) {
					break
				}
			}
		})
		w.replaceParkedWorkers(ctx, s)
	}
}

// liveBriefly runs a Go client that leases a worker, mints for a while and closes.
func (w *Workload) liveBriefly(ctx context.Context, random *rand.Rand, s *sequence, wall *clock.Clock) {
	index, ok := w.enrollHolder("short-lived client")
	if !ok {
		return
	}
	cfg := w.cfg.Client
	cfg.Now, cfg.Unbuffered = wall.Now, false
	c, err := client.New(cfg)
	if err != nil {
		return // the same settings have made clients before
	}
	defer func() { _ = c.Close() }()
	for range 1 + random.IntN(12) {
		err := w.burst(ctx, index, s, 1+random.IntN(maxCount), c.Sequence(s.Name).Next)
		if err != nil || !pause(w.stopped, 2*lightPace) {
			return
		}
	}
}

// enrollHolder gives a holder its own place in the history, if one is left.
func (w *Workload) enrollHolder(what string) (uint16, bool) {
	return w.enroll(history.Client{Name: fmt.Sprint(what, " ", w.holders.Add(1)), Rising: true, Buffered: true})
}

// replaceParkedWorkers moves on to fresh workers once none has been free for
// longer than a lease: a majority of wild clocks can park them for decades.
func (w *Workload) replaceParkedWorkers(ctx context.Context, s *sequence) {
	first, count := int64(0), int64(s.Snowflake.LastWorker)+1
	w.repeat(adminPace, func(*rand.Rand) {
		if since := s.starved.Load(); since == 0 || w.cfg.Recorder.Now()-time.Duration(since) < horizon {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		first = (first + count) % (int64(s.Snowflake.Layout.Workers()) - count)
		change := &idraftv1.Snowflake{Workers: &idraftv1.WorkerRange{First: first, Last: first + count - 1}}
		_, err := idraftv1.NewAdminServiceClient(w.admin.Conn()).UpdateSequence(ctx, &idraftv1.UpdateSequenceRequest{
			Definition: &idraftv1.Definition{Name: s.Name, Kind: &idraftv1.Definition_Snowflake{Snowflake: change}},
		})
		if err == nil {
			s.starved.Store(0)
		}
	})
}
