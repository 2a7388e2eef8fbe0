// Package idraftv1 is idraft's gRPC API: the code generated from the .proto
// files under idraft/v1, and conversions to and from the types of package ids.
//
// Most Go programs want package client, which adds buffering and failover.
package idraftv1

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/ids"
)

// NewRange converts r to its message.
func NewRange(r ids.Range) *Range {
	return &Range{First: r.First, Count: r.Count, Increment: r.Increment}
}

// AsRange is the inverse of [NewRange].
func (x *Range) AsRange() ids.Range {
	return ids.Range{First: x.GetFirst(), Count: x.GetCount(), Increment: x.GetIncrement()}
}

// NewSeriesChoice returns the message that chooses a series. The zero date asks for the current period.
func NewSeriesChoice(scope string, date ids.Date) *SeriesChoice {
	return &SeriesChoice{Scope: scope, Date: date.String()}
}

// NewLease converts l to its message.
func NewLease(l ids.Lease) *Lease {
	return &Lease{Id: l.ID, Worker: int64(l.Worker), FromTick: int64(l.From), UntilTick: int64(l.Until), ClusterTime: timestamppb.New(l.Now)}
}

// AsLease is the inverse of [NewLease].
func (x *Lease) AsLease() ids.Lease {
	return ids.Lease{
		ID: x.GetId(), Worker: ids.Worker(x.GetWorker()),
		From: ids.Tick(x.GetFromTick()), Until: ids.Tick(x.GetUntilTick()), Now: x.GetClusterTime().AsTime(),
	}
}
