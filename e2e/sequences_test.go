package e2e

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// inEveryMode runs test for each mode in turn, on one cluster whose leader stays,
// so that no mode leaves gaps. The test creates the sequence.
func inEveryMode(t *testing.T, test func(t *testing.T, c *cluster, mode ids.Mode, name string)) {
	t.Parallel()
	c := startSteadyCluster(t)
	for _, mode := range []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless} {
		t.Run(mode.String(), func(t *testing.T) {
			shared := *c
			shared.t = t
			test(t, &shared, mode, mode.String())
		})
	}
}

func TestThousandCallersOnAColdSequence(t *testing.T) {
	const callers = 1000
	inEveryMode(t, func(t *testing.T, c *cluster, mode ids.Mode, name string) {
		ctx, stub := contextWithTimeout(t, 3*callTimeout), c.nodes[1].stub()
		buffered, unbuffered := c.client(client.Config{}), c.client(client.Config{Unbuffered: true})
		for way, next := range map[string]func(sequence string, caller int) (int64, error){
			"buffered":   func(sequence string, _ int) (int64, error) { return buffered.Sequence(sequence).Next(ctx) },
			"unbuffered": func(sequence string, _ int) (int64, error) { return unbuffered.Sequence(sequence).Next(ctx) },
			"stub": func(sequence string, caller int) (int64, error) {
				request := &idraftv1.RangeRequest{Sequence: sequence}
				if mode == ids.Gapless {
					request.Key = fmt.Sprint(caller)
				}
				// On a busy machine the node may time out the last callers, and tell them to retry.
				for {
					reply, err := stub.Range(ctx, request)
					if status.Code(err) != codes.Unavailable {
						return reply.GetRange().GetFirst(), err
					}
				}
			},
		} {
			sequence := name + "/" + way
			c.create(sequence, mode, "--range-size", "1")
			got, errs := make([]int64, callers), make([]error, callers)
			var all sync.WaitGroup
			begin := make(chan struct{})
			for i := range callers {
				all.Go(func() {
					<-begin
					got[i], errs[i] = next(sequence, i)
				})
			}
			close(begin)
			all.Wait()
			for _, err := range errs {
				must.Succeed(t, err)
			}
			slices.Sort(got)
			if distinct := len(slices.Compact(got)); distinct != callers {
				t.Errorf("%s: %d callers got %d distinct IDs", way, callers, distinct)
			}
		}
	})
}

func TestRangeFarLargerThanAWindow(t *testing.T) {
	const count = 5_000_000_000
	inEveryMode(t, func(t *testing.T, c *cluster, mode ids.Mode, name string) {
		c.create(name, mode, "--start", "2", "--increment", "3", "--range-size", "10", "--max-range", fmt.Sprint(count))
		s := c.client(client.Config{Unbuffered: true}).Sequence(name)
		wantNext(t, s, 2) // opens a small window, which the range must continue
		r, err := s.Range(t.Context(), count)
		if want := (ids.Range{First: 5, Count: count, Increment: 3}); err != nil || r != want {
			t.Fatalf("Range gave %+v, %v; want %+v", r, err, want)
		}
		wantNext(t, s, r.Last()+3)
	})
}

func TestAdvanceInsideTheWindow(t *testing.T) {
	inEveryMode(t, func(t *testing.T, c *cluster, mode ids.Mode, name string) {
		c.create(name, mode, "--start", "10", "--increment", "10")
		c.cli("next", name).prints("10")
		reply, err := c.nodes[0].admin().GetSequence(callContext(t), &idraftv1.GetSequenceRequest{Name: name})
		must.Succeed(t, err)
		if mark := reply.GetSequence().GetMark(); mode != ids.Gapless && mark <= 51 {
			t.Fatalf("the window ends at value %d, so 510 is not inside it", mark)
		}

		c.cli("sequence", "advance", name, "--to", "501").succeeds()
		c.cli("next", name).prints("510")
		c.cli("sequence", "advance", name, "--to", "100").succeeds()
		c.cli("next", name).prints("520")
	})
}

func TestLastIDAndThenExhausted(t *testing.T) {
	inEveryMode(t, func(t *testing.T, c *cluster, mode ids.Mode, name string) {
		for _, unbuffered := range []bool{false, true} {
			cl := c.client(client.Config{Unbuffered: unbuffered})
			for i, limit := range []struct {
				flags []string
				last  []int64
			}{
				{[]string{"--max", "3"}, []int64{1, 2, 3}},
				{[]string{"--increment", "4", "--max", "12"}, []int64{1, 5, 9}},
				{[]string{"--start", fmt.Sprint(math.MaxInt64 - 1)}, []int64{math.MaxInt64 - 1, math.MaxInt64}},
				{[]string{"--start", "0", "--increment", fmt.Sprint(math.MaxInt64)}, []int64{0, math.MaxInt64}},
			} {
				sequence := fmt.Sprint(name, "/", unbuffered, "/", i)
				c.create(sequence, mode, limit.flags...)
				s := cl.Sequence(sequence)
				if r, err := s.Range(t.Context(), int64(len(limit.last)+1)); !errors.Is(err, ids.ErrExhausted) {
					t.Errorf("%v: a range past the end gave %+v, %v", limit.flags, r, err)
				}
				for _, id := range limit.last {
					wantNext(t, s, id)
				}
				if id, err := s.Next(t.Context()); !errors.Is(err, ids.ErrExhausted) {
					t.Errorf("%v: Next past the end gave %d, %v", limit.flags, id, err)
				}
			}
		}

		// From 0 there are 2^63 values, one more than an int64 can count.
		c.create(name, mode, "--start", "0")
		c.cli("next", name).prints("0")
		c.cli("sequence", "advance", name, "--to", "9223372036854775807").succeeds()
		c.cli("next", name).prints("9223372036854775807")
		c.cli("next", name).fails("exhausted")
	})
}

func TestKeysSurviveAFailover(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.create("invoices", ids.Gapless)
	c.cli("next", "invoices", "-n", "2", "--key", "order 17").prints("1\n2")
	c.leader().kill()
	c.cli("next", "invoices", "-n", "2", "--key", "order 17").prints("1\n2")
	c.cli("next", "invoices", "-n", "3", "--key", "order 17").fails("order 17")
	c.cli("next", "invoices").prints("3")
}

// writeLeafTable writes a table in which tag i has max_id i+1.
func writeLeafTable(t testing.TB, rows int) string {
	t.Helper()
	var table strings.Builder
	table.WriteString("biz_tag,max_id,step,description\n")
	for i := range rows {
		fmt.Fprintf(&table, "tag%d,%d,1000,row %[1]d\n", i, i+1)
	}
	path := filepath.Join(t.TempDir(), "leaf_alloc.csv")
	must.Succeed(t, os.WriteFile(path, []byte(table.String()), 0o600))
	return path
}

func TestImportInBatches(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	table := writeLeafTable(t, 2500)

	// A refusal in the last batch keeps the first from being applied.
	c.cli("sequence", "create", "tag2499", "--uuid", "v4").succeeds()
	c.cli("import", table).fails("line 2501", `"tag2499"`)
	c.cli("next", "tag0").fails("tag0")

	imported := c.cli("import", writeLeafTable(t, 2499), "--from", "leaf")
	imported.succeeds()
	wantText(t, imported.stderr, "of 2499 counters", "2499 created")
	c.leader().kill()
	c.cli("next", "tag2498").prints("2499")
	if lines := strings.Count(c.cli("export").succeeds(), "\n"); lines != 2499 {
		t.Errorf("the export has %d rows", lines)
	}
}

func BenchmarkImport100000Rows(b *testing.B) {
	table := writeLeafTable(b, 100_000)
	for b.Loop() {
		b.StopTimer()
		c := startCluster(b, 3)
		b.StartTimer()
		runProgram(b, binary(), 2*time.Minute, "import", table, "--endpoints", strings.Join(c.endpoints(), ",")).succeeds()
	}
}
