package archive

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/idraft/idraft/internal/store"
)

// A listing is not atomic, and misses what is created or removed while it runs. It must not miss
// all the records above a pruned number, so whatever the settings say these are kept.
const (
	minKeep   = 24 * time.Hour
	minNewest = 10
)

// Retention says which records are kept: those of the last Age, and the Newest so many.
type Retention struct {
	Age    time.Duration
	Newest int
}

// RetentionFor returns the retention for the setting keep.
func RetentionFor(keep time.Duration) Retention {
	return Retention{Age: max(keep, minKeep), Newest: minNewest}
}

// Prune removes the records that keep does not name, except those that a kept one builds on.
// base is a full record that the caller's cluster has stored, and is always kept.
//
// Ages are by the store's own clock and count from the newest record. So a node's clock cannot
// empty the archive, nor can a long time without records.
func Prune(ctx context.Context, s store.Store, base uint64, keep Retention) error {
	records, err := list(ctx, s, 0)
	if err != nil || len(records) <= keep.Newest {
		return err
	}
	since := records[len(records)-1].created.Add(-keep.Age)
	first := slices.IndexFunc(records, func(r listed) bool { return r.number >= base || r.created.After(since) })
	for first = min(first, len(records)-keep.Newest); first > 0; first-- {
		h, err := readHeader(ctx, s, records[first].number)
		if err != nil && !isUnreadable(err) && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if h.Kind == Full {
			break
		}
	}
	for _, record := range records[:max(first, 0)] {
		if err := remove(ctx, s, record.number); err != nil {
			return err
		}
	}
	return nil
}

func remove(ctx context.Context, s store.Store, number uint64) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.Remove(ctx, Name(number))
}
