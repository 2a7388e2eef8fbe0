// Package view holds the JSON forms that the command line and the HTTP routes
// share. Scripts depend on them: add fields, and never rename one.
//
// IDs and marks are strings, since JavaScript rounds numbers above 2^53. A period is
// given by its first day.
package view

import (
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Range is a run of IDs.
type Range struct {
	First     string   `json:"first"`
	Last      string   `json:"last"`
	Count     int64    `json:"count"`
	Increment int64    `json:"increment"`
	Period    ids.Date `json:"period,omitempty"`
}

// NewRange returns the JSON form of r. period is nil unless the sequence resets.
func NewRange(r ids.Range, period *idraftv1.Period) Range {
	return Range{
		First:     strconv.FormatInt(r.First, 10),
		Last:      strconv.FormatInt(r.Last(), 10),
		Count:     r.Count,
		Increment: r.Increment,
		Period:    date(period.GetFirstDay()),
	}
}

// IDs lists IDs one by one.
type IDs struct {
	IDs    []string `json:"ids"`
	Period ids.Date `json:"period,omitempty"`
}

// NewIDs returns the JSON form of reply: the texts if it has any, and otherwise the numbers.
func NewIDs(reply *idraftv1.NextResponse) IDs {
	list := IDs{IDs: reply.GetTexts(), Period: date(reply.GetPeriod().GetFirstDay())}
	if len(list.IDs) == 0 {
		list.IDs = make([]string, len(reply.GetIds()))
		for i, id := range reply.GetIds() {
			list.IDs[i] = strconv.FormatInt(id, 10)
		}
	}
	return list
}

// Decoded is the content of an ID. What its kind does not hold is left out.
type Decoded struct {
	ID string `json:"id"`
	// Period, Scope and Number are the parts that a format shows.
	Period ids.Date `json:"period,omitempty"`
	Scope  string   `json:"scope,omitempty"`
	Number *int64   `json:"number,string,omitempty"`
	Shard  *int64   `json:"shard,omitempty"`
	// Position is how many values of a counter or scrambled sequence come before it.
	Position *uint64 `json:"position,string,omitempty"`
	Time     string  `json:"time,omitempty"`
	Worker   *int64  `json:"worker,omitempty"`
	Sequence *int64  `json:"sequence,omitempty"`
	Rollback int64   `json:"rollback,omitempty"`
}

// NewDecoded returns the JSON form of the reply to a request to decode text.
func NewDecoded(text string, reply *idraftv1.DecodeResponse) Decoded {
	d := Decoded{ID: strconv.FormatInt(reply.GetId(), 10), Position: new(reply.GetPosition())}
	if s := reply.GetSnowflake(); s != nil {
		parts := ids.Parts{Worker: ids.Worker(s.GetWorker()), Sequence: s.GetSequence(), Rollback: s.GetRollback()}
		d = NewDecodedSnowflake(reply.GetId(), s.GetTime().AsTime(), parts)
	}
	if reply.Number != nil {
		d.ID = text // no number can stand for an ID that has a format
	}
	d.Period, d.Scope, d.Number, d.Shard = date(reply.GetPeriod()), reply.GetScope(), reply.Number, reply.Shard
	return d
}

// NewDecodedSnowflake returns the JSON form of a Snowflake ID whose tick starts at t.
func NewDecodedSnowflake(id int64, t time.Time, parts ids.Parts) Decoded {
	return Decoded{
		ID:       strconv.FormatInt(id, 10),
		Time:     millisecondTime(t),
		Worker:   new(int64(parts.Worker)),
		Sequence: &parts.Sequence,
		Rollback: parts.Rollback,
	}
}

// DecodeUUID returns the time in an ID of a sequence of UUIDs.
func DecodeUUID(d ids.Definition, text string) (Decoded, error) {
	if d.UUIDVersion != 7 {
		return Decoded{}, ids.ErrInvalid.Errorf("sequence %q issues UUIDs of version %d, which are random and hold nothing to decode", d.Name, d.UUIDVersion)
	}
	id, err := uuid.Parse(strings.TrimPrefix(text, d.Prefix))
	if err != nil || id.Version() != 7 {
		return Decoded{}, ids.ErrInvalid.Errorf("%.200q is no UUID of version 7", text)
	}
	return Decoded{ID: id.String(), Time: millisecondTime(time.Unix(id.Time().UnixTime()))}, nil
}

// millisecondTime always has three decimals, so that times sort as text.
func millisecondTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z07:00") }
