//go:build unix

package main

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/idraft/idraft/ids"
)

// measureDistant puts idraft beside etcd with a delay between their nodes, as between zones
// or regions. The callers are next to the leader.
func measureDistant(ctx context.Context, l *lab) error {
	for _, roundTrip := range l.roundTrips {
		ours := func(c *cluster) []source {
			return []source{c.sharedClient(ctx, orderedClient.at(roundTrip), ids.Ordered), c.sharedClient(ctx, gaplessClient.at(roundTrip), ids.Gapless)}
		}
		theirs := func(etcd *etcdCluster) source { return etcd.sharedConn(etcdPut.at(roundTrip)) }
		if err := l.recordBesideEtcd(ctx, roundTrip, ours, theirs); err != nil {
			return err
		}
		if err := l.recordOutages(ctx, fault{"idraft", syscall.SIGSTOP, roundTrip}, fault{"etcd", syscall.SIGSTOP, roundTrip}); err != nil {
			return err
		}
	}
	return nil
}

// at returns the row for nodes that are a round trip apart.
func (r row) at(roundTrip time.Duration) row {
	r.name, r.distant = withRoundTrip(r.name, roundTrip), true
	return r
}

func withRoundTrip(name string, roundTrip time.Duration) string {
	if roundTrip == 0 {
		return name
	}
	return fmt.Sprintf("%s, %g ms apart", name, ms(roundTrip))
}
