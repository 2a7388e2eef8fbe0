// Package view holds the JSON forms that the command line and the HTTP routes
// share. Scripts depend on them: add fields, and never rename one.
//
// IDs and marks are strings, since JavaScript rounds numbers above 2^53.
package view

import (
	"strconv"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Range is a run of IDs.
type Range struct {
	First     int64 `json:"first,string"`
	Last      int64 `json:"last,string"`
	Count     int64 `json:"count"`
	Increment int64 `json:"increment"`
}

// NewRange returns the JSON form of r.
func NewRange(r ids.Range) Range {
	return Range{First: r.First, Last: r.Last(), Count: r.Count, Increment: r.Increment}
}

// IDs lists IDs one by one.
type IDs struct {
	IDs []string `json:"ids"`
}

// NewIDs returns the JSON form of list.
func NewIDs(list []int64) IDs {
	texts := make([]string, len(list))
	for i, id := range list {
		texts[i] = strconv.FormatInt(id, 10)
	}
	return IDs{IDs: texts}
}

// Decoded is the content of an ID. What its kind does not hold is left out.
type Decoded struct {
	ID string `json:"id"`
	// Position is how many values of a counter or scrambled sequence come before it.
	Position *uint64 `json:"position,string,omitempty"`
	Time     string  `json:"time,omitempty"`
	Worker   *int64  `json:"worker,omitempty"`
	Sequence *int64  `json:"sequence,omitempty"`
	Rollback int64   `json:"rollback,omitempty"`
}

// NewDecoded returns the JSON form of reply.
func NewDecoded(reply *idraftv1.DecodeResponse) Decoded {
	if s := reply.GetSnowflake(); s != nil {
		parts := ids.Parts{Worker: ids.Worker(s.GetWorker()), Sequence: s.GetSequence(), Rollback: s.GetRollback()}
		return NewDecodedSnowflake(reply.GetId(), s.GetTime().AsTime(), parts)
	}
	return Decoded{ID: strconv.FormatInt(reply.GetId(), 10), Position: new(reply.GetPosition())}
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

// NewDecodedUUID returns the JSON form of a UUID that was made at t.
func NewDecodedUUID(id string, t time.Time) Decoded {
	return Decoded{ID: id, Time: millisecondTime(t)}
}

// millisecondTime always has three decimals, so that times sort as text.
func millisecondTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z07:00") }
