package rpc

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// alarmRaiser acts on the refusal of a client that has seen more than the cluster has
// issued. The leader refuses, but only the node that the client called knows its token, so
// this runs there.
//
// A client can make up what it has seen. One with a token answers for that by name, and so
// raises the alarm. An anonymous one is only counted apart, and rarely logged.
type alarmRaiser struct {
	node *cluster.Node
	log  *slog.Logger

	refusals, anonymousRefusals prometheus.Counter
	lines, anonymousLines       rate.Sometimes
}

func newAlarmRaiser(node *cluster.Node, log *slog.Logger, registry prometheus.Registerer) *alarmRaiser {
	auto := promauto.With(registry)
	return &alarmRaiser{
		node: node, log: log,
		refusals: auto.NewCounter(prometheus.CounterOpts{
			Name: "idraft_backwards_refusals_total", Help: "Requests refused because the client had seen more than the cluster has issued.",
		}),
		anonymousRefusals: auto.NewCounter(prometheus.CounterOpts{
			Name: "idraft_anonymous_backwards_refusals_total", Help: "Such refusals of anonymous callers, which raise no alarm.",
		}),
		lines:          rate.Sometimes{Interval: time.Second},
		anonymousLines: rate.Sometimes{Interval: time.Hour},
	}
}

// observe looks for such refusals in the outcome of a call.
func (a *alarmRaiser) observe(rights auth.Rights, req, resp any, err error) {
	switch req := req.(type) {
	case interface{ GetSequence() string }:
		if errors.Is(err, ids.ErrBackwards) {
			a.refused(rights, req.GetSequence(), err)
		}
	case *idraftv1.BatchRequest:
		batch, _ := resp.(*idraftv1.BatchResponse)
		for i, result := range batch.GetResults() {
			if refusal := result.GetError(); refusal.GetReason() == idraftv1.Reason_REASON_BACKWARDS {
				a.refused(rights, req.GetRequests()[i].GetSequence(), refusal.AsError())
			}
		}
	}
}

func (a *alarmRaiser) refused(rights auth.Rights, sequence string, err error) {
	if rights.Anonymous {
		a.anonymousRefusals.Inc()
		a.anonymousLines.Do(func() {
			a.log.Warn("refused an anonymous caller that claims to have seen more than was issued; it raises no alarm, and is logged once an hour", "sequence", sequence)
		})
		return
	}
	a.refusals.Inc()
	// The alarm names only the first token and sequence, and the log those that follow.
	a.lines.Do(func() { a.log.Error("refused a client that is ahead of the cluster", "token", rights.Name, "err", err) })
	a.node.RaiseAlarm(rights.Name, sequence)
}

// ClearAlarm needs no leader, since the alarm is not in the log.
func (s *adminService) ClearAlarm(ctx context.Context, _ *idraftv1.ClearAlarmRequest) (*idraftv1.ClearAlarmResponse, error) {
	if s.node.ClusterID() == "" {
		return nil, cluster.ErrEmpty
	}
	return new(idraftv1.ClearAlarmResponse), s.node.ClearAlarm(ctx)
}
