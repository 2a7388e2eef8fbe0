package idraftv1

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/ids"
)

// NewLedgerRow converts r to its message.
func NewLedgerRow(r ids.LedgerRow) *LedgerRow {
	row := &LedgerRow{
		Id: r.ID, Scope: r.Series.Scope, Period: r.Series.Period.String(), Number: r.Number,
		Time: timestamppb.New(r.Time), Key: r.Key, Token: r.Token, Note: r.Note, Skipped: r.Skipped, Unknown: r.Unknown,
	}
	if r.Void != nil {
		row.Void = &Void{Reason: r.Void.Reason, Time: timestamppb.New(r.Void.Time), Token: r.Void.Token}
	}
	return row
}

// AsLedgerRow is the inverse of [NewLedgerRow].
func (x *LedgerRow) AsLedgerRow() ids.LedgerRow {
	period, _ := ids.ParseDate(x.GetPeriod()) // a node writes only dates that exist
	row := ids.LedgerRow{
		ID: x.GetId(), Series: ids.Series{Scope: x.GetScope(), Period: period}, Number: x.GetNumber(),
		Time: asTime(x.GetTime()), Key: x.GetKey(), Token: x.GetToken(), Note: x.GetNote(), Skipped: x.GetSkipped(), Unknown: x.GetUnknown(),
	}
	if void := x.GetVoid(); void != nil {
		row.Void = &ids.Void{Reason: void.GetReason(), Time: asTime(void.GetTime()), Token: void.GetToken()}
	}
	return row
}

// asTime gives the zero time, and not 1970, for a timestamp that is not set.
func asTime(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime()
}
