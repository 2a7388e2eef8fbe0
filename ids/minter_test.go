package ids

import (
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"
)

const ms = time.Millisecond

// rig is a minter with simulated clocks, and a lease of an hour.
type rig struct {
	*Minter
	t             *testing.T
	layout        Layout
	wall, cluster time.Time
	monotonic     time.Duration
}

func newRig(t *testing.T, fields string, policy ClockPolicy, maxWait time.Duration) *rig {
	t.Helper()
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	r := &rig{t: t, layout: layoutOf(t, fields), wall: start, cluster: start}
	r.Minter = NewMinter(SnowflakeSettings{Layout: r.layout, ClockPolicy: policy, MaxWait: maxWait},
		Clock{Wall: func() time.Time { return r.wall }, Monotonic: func() time.Duration { return r.monotonic }})
	if err := r.grant("first", 0, time.Hour); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) pass(d time.Duration) {
	r.wall, r.cluster, r.monotonic = r.wall.Add(d), r.cluster.Add(d), r.monotonic+d
}

func (r *rig) grant(id string, worker Worker, length time.Duration) error {
	return r.Adopt(Lease{ID: id, Worker: worker, From: r.layout.TickAt(r.cluster), Until: r.layout.TickAt(r.cluster.Add(length)), Now: r.cluster})
}

func (r *rig) renew(length time.Duration) {
	lease := r.Lease()
	lease.Until, lease.Now = max(lease.Until, r.layout.TickAt(r.cluster.Add(length))), r.cluster
	if err := r.Adopt(lease); err != nil {
		r.t.Fatal(err)
	}
}

// next mints, letting time pass if it must.
func (r *rig) next() (p Parts, waited time.Duration) {
	for {
		id, wait, err := r.Mint()
		if err != nil {
			r.t.Fatal(err)
		}
		if wait == 0 {
			p, _ = r.layout.Decode(id)
			return p, waited
		}
		r.pass(wait)
		waited += wait
	}
}

func TestMinterIsSafeUnderAnyClocksAndLeases(t *testing.T) {
	layouts := []string{"time:41,rollback:2,worker:2,sequence:3", "time:41,sequence:2,worker:2,rollback:1"}
	shardsOf := [][]int64{{0, 0, 2, 7, 8}, {0, 0, 0, 3, 3}} // what each layout allows
	for seed := range uint64(180) {
		random, policy, shards := rand.New(rand.NewPCG(seed, 3)), ClockPolicy(seed%3), shardsOf[seed%2][seed%5]
		r := newRig(t, layouts[seed%2], policy, 5*ms)
		step := func() time.Duration {
			scale := []time.Duration{3 * ms, 20 * ms, time.Second, 9000 * time.Hour}[random.IntN(4)]
			return time.Duration(random.Int64N(int64(2*scale))) - scale
		}
		seen, last := map[int64]bool{}, int64(-1)
		for i := range 3000 {
			switch n := random.IntN(100); {
			case n < 15:
				r.pass(time.Duration(random.Int64N(int64(5 * ms))))
			case n < 18:
				r.wall = r.cluster.Add(step())
			case n == 18:
				r.cluster = r.cluster.Add(step() % time.Second)
			case n == 19:
				r.monotonic += step().Abs() % time.Hour
			case n == 20:
				r.Drop()
			case n < 24:
				if err := r.grant(strconv.Itoa(i), Worker(random.IntN(4)), 100*ms); err != nil && !errors.Is(err, ErrClock) {
					t.Fatal(err)
				}
			case n < 28 && r.Lease().ID != "":
				r.renew(100 * ms)
			}
			key := max(NoShardKey, ShardKey(random.Int64()-math.MaxInt64/4))
			id, wait, err := r.MintSharded(shards, key)
			if errors.Is(err, ErrInvalid) {
				t.Fatalf("seed %d: %v", seed, err)
			}
			if err != nil || wait > 0 {
				r.pass(min(wait, 10*ms))
				continue
			}
			p, err := r.layout.Decode(id)
			switch lease := r.Lease(); {
			case err != nil || lease.ID == "" || p.Worker != lease.Worker || p.Tick < lease.From || p.Tick >= min(lease.Until, r.Unused()):
				t.Fatalf("seed %d: %+v is outside %+v: %v", seed, p, lease, err)
			case seen[id], id <= last && policy != ClockBits:
				t.Fatalf("seed %d: %d repeats, or falls from %d", seed, id, last)
			case shards != 0 && key != NoShardKey && id%shards != int64(key)%shards:
				t.Fatalf("seed %d: %d is not in the shard of %d, of %d", seed, id, key, shards)
			}
			seen[id], last = true, id
		}
		// Once cluster time has passed the IDs, it mints again.
		r.cluster = r.layout.Time(max(r.Unused(), r.layout.TickAt(r.cluster))).Add(time.Hour)
		r.wall = r.cluster
		if err := r.grant("last", 0, time.Minute); err != nil {
			t.Fatal(err)
		}
		r.next()
	}
}

func TestSteadyBorrowsBoundedlyAndIgnoresTheWall(t *testing.T) {
	r := newRig(t, "time:41,worker:2,sequence:2", ClockSteady, 0)
	lead := Tick(0)
	for i := range 1000 {
		r.wall = r.wall.AddDate(1-i%2*2, 0, 0)
		p, _ := r.next()
		lead = max(lead, p.Tick-r.layout.TickAt(r.cluster))
	}
	if lead != Tick(borrowLimit/ms) {
		t.Errorf("it ran %d ticks ahead", lead)
	}
}

func TestSteadyCoastsWhenClusterTimeStepsBack(t *testing.T) {
	r := newRig(t, "twitter", ClockSteady, 0)
	r.pass(time.Minute)
	p, _ := r.next()
	r.cluster = r.cluster.Add(-10 * time.Second)
	for range 21 {
		r.renew(time.Hour)
		r.pass(time.Second)
		var waited time.Duration
		if p, waited = r.next(); waited > 0 {
			t.Fatalf("it waited %v", waited)
		}
	}
	if now := r.layout.TickAt(r.cluster); p.Tick != now {
		t.Errorf("it is at tick %d and the cluster at %d", p.Tick, now)
	}
}

func TestRenewalCuresASteadyTimeBeyondTheLease(t *testing.T) {
	r := newRig(t, "twitter", ClockSteady, 0)
	r.next()
	r.monotonic += 5 * time.Hour
	if _, _, err := r.Mint(); !errors.Is(err, ErrNoLease) {
		t.Fatalf("got %v", err)
	}
	r.renew(time.Hour)
	r.next()
}

func TestWaitWaitsUpToItsLimit(t *testing.T) {
	for _, test := range []struct {
		limit, step, wait time.Duration
		err               error
	}{{5 * ms, 5 * ms, 5 * ms, nil}, {5 * ms, 6 * ms, 0, ErrClock}, {0, ms, 0, ErrClock}} {
		r := newRig(t, "twitter", ClockWait, test.limit)
		r.next()
		r.wall = r.wall.Add(-test.step)
		if _, wait, err := r.Mint(); wait != test.wait || !errors.Is(err, test.err) {
			t.Errorf("%+v: got %v, %v", test, wait, err)
		}
		r.pass(test.step)
		r.next()
	}
}

func TestBitsChangesTheFieldAndWaitsWhenNoneIsFree(t *testing.T) {
	r := newRig(t, "time:41,rollback:2,worker:8,sequence:12", ClockBits, 0)
	r.pass(time.Minute)
	for want := range int64(4) {
		if p, waited := r.next(); p.Rollback != want || waited != 0 {
			t.Fatalf("step %d: %+v after %v", want, p, waited)
		}
		r.wall = r.wall.Add(-time.Second)
	}
	if p, waited := r.next(); p.Rollback != 3 || waited != time.Second {
		t.Errorf("%+v after %v", p, waited)
	}
}

func TestLeaseBelowEveryFreeTickIsAClockError(t *testing.T) {
	for policy := range ClockBits + 1 {
		r := newRig(t, "time:41,rollback:1,worker:8,sequence:12", policy, time.Second)
		r.pass(time.Minute)
		r.next()
		r.wall = r.wall.Add(-ms)
		r.next()
		r.cluster = r.cluster.Add(-time.Hour)
		if err := r.grant("second", 1, time.Minute); !errors.Is(err, ErrClock) {
			t.Errorf("%v: got %v", policy, err)
		}
	}
}

func TestLeaseOutsideTheLayoutIsRefused(t *testing.T) {
	r := newRig(t, "twitter", ClockSteady, 0)
	for _, lease := range []Lease{{ID: "a", Worker: -1}, {ID: "a", Worker: 1024}, {ID: "a", Until: r.layout.Ticks() + 1}} {
		wantInvalid(t, r.Adopt(lease), "outside the layout")
	}
}

func TestLowBitsAreEvenAtLowRates(t *testing.T) {
	const rounds = 100_000
	for _, test := range []struct {
		fields string
		draws  int
		gap    time.Duration
	}{{"twitter", 1, ms}, {"twitter", 2, ms}, {"twitter", 2, 7 * ms}, {"js53", 1, 10 * ms}, {"js53", 2, 30 * ms}} {
		r := newRig(t, test.fields, ClockSteady, 0)
		var counts [2][1024]float64
		for range rounds {
			r.pass(test.gap)
			for member := range test.draws {
				p, _ := r.next()
				counts[member][r.layout.Encode(p)%1024]++
			}
		}
		for member := range test.draws {
			for _, modulus := range []int{2, 16, int(min(1024, r.layout.sequence.size()))} {
				shards := make([]float64, modulus)
				for i, n := range counts[member] {
					shards[i%modulus] += n
				}
				// The minter's starts are not seeded; chance never strays eight deviations.
				mean := rounds / float64(modulus)
				for shard, n := range shards {
					if math.Abs(n-mean) > 8*math.Sqrt(mean) {
						t.Errorf("%+v, member %d: %v IDs are %d modulo %d, want about %.0f", test, member, n, shard, modulus, mean)
					}
				}
			}
		}
	}
}

func TestSpreadingCostsNoCapacityAtHighRates(t *testing.T) {
	for _, fields := range []string{"twitter", "js53"} {
		for policy := range ClockBits + 1 {
			r := newRig(t, fields, policy, 0)
			last, _ := r.next()
			size := r.layout.sequence.size()
			for range 60 * size {
				p, _ := r.next()
				if int64(p.Tick-last.Tick)*size+p.Sequence-last.Sequence != 1 {
					t.Fatalf("%s, %v: %+v follows %+v", fields, policy, p, last)
				}
				last = p
			}
		}
	}
}
