package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
)

// BenchmarkRequestKeys gives one node of the first release, and then one of this, the same random
// request keys from 64 callers. It reports what each key takes on disk, and how long the node needs
// to serve again after a kill. Run it with -upgrades, -benchtime 1x and -timeout 30m.
func BenchmarkRequestKeys(b *testing.B) {
	first := buildRelease(b, releases(b)[0])
	for _, count := range []int{200_000, 1_000_000} {
		for _, length := range []int{36, ids.MaxKeyBytes} {
			b.Run(fmt.Sprintf("%d/%dB", count, length), func(b *testing.B) {
				before := measureKeys(b, "first", first, count, length)
				now := measureKeys(b, "this", release{idraft: binary()}, count, length)
				b.ReportMetric(now.Seconds()/before.Seconds(), "restart-ratio")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

// measureKeys reports the figures of one release under a label, and returns the time of its restart.
func measureKeys(b *testing.B, label string, r release, count, length int) time.Duration {
	c := newCluster(b, 1)
	n := c.nodes[0]
	n.program = r.idraft
	n.start()
	r.cli(c, "cluster", "init").succeeds()
	r.cli(c, "sequence", "create", "invoices", "--mode", "gapless").succeeds()

	s, start := c.client(client.Config{}).Sequence("invoices"), time.Now()
	var sent atomic.Int64
	var callers errgroup.Group
	for range 64 {
		callers.Go(func() error {
			for i := int(sent.Add(1)); i <= count; i = int(sent.Add(1)) {
				if _, err := s.RangeWithKey(b.Context(), randomKey(i, length), 1); err != nil {
					return err
				}
			}
			return nil
		})
	}
	must.Succeed(b, callers.Wait())
	b.ReportMetric(float64(count)/time.Since(start).Seconds(), label+"-keys/s")

	must.Eventually(b, "the last snapshot", func() error {
		if found, _ := filepath.Glob(filepath.Join(n.dir, "snapshots", "*.tmp")); found != nil {
			return fmt.Errorf("%s is being written", found)
		}
		return nil
	})
	n.kill()
	b.ReportMetric(float64(dirSize(filepath.Join(n.dir, "state.db")))/float64(count), label+"-state-B/key")
	b.ReportMetric(float64(dirSize(n.dir))/float64(count), label+"-directory-B/key")

	start = time.Now()
	n.start()
	c.awaitReady()
	restart := time.Since(start)
	b.ReportMetric(restart.Seconds(), label+"-s/restart")

	s = c.client(client.Config{}).Sequence("invoices")
	for _, i := range []int{1, count / 2, count} {
		_, err := s.Lookup(b.Context(), randomKey(i, length))
		must.Succeed(b, err)
	}
	n.kill()
	return restart
}

// randomKey returns the i-th of some keys that have no order and no pattern.
func randomKey(i, length int) string {
	raw := make([]byte, length)
	_, _ = rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, i))).Read(raw) // never fails
	return base64.RawURLEncoding.EncodeToString(raw)[:length]
}
