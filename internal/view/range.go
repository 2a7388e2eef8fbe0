package view

import (
	"strconv"

	"github.com/idraft/idraft/ids"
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
