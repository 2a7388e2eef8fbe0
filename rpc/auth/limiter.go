package auth

import (
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/idraft/idraft/ids"
)

const (
	// burstSeconds is how much of its rate a token may take at once.
	burstSeconds = 60
	// maxBuckets is above the number of tokens, so only revoked ones fill the table.
	maxBuckets = 20_000
)

// Limiter holds tokens to their rates. The zero value is ready for use.
type Limiter struct {
	mu      sync.Mutex
	buckets map[bucketKey]*rate.Limiter
}

type bucketKey struct {
	name string
	rate int64
}

// Available returns how many IDs the caller may take now.
func (l *Limiter) Available(r Rights) int64 {
	if r.Rate == 0 {
		return math.MaxInt64
	}
	return int64(l.bucket(r).Tokens())
}

// Spend counts IDs against the caller's rate, or refuses them all.
func (l *Limiter) Spend(r Rights, count int64) error {
	if r.Rate == 0 || count <= math.MaxInt && l.bucket(r).AllowN(time.Now(), int(count)) {
		return nil
	}
	return ids.ErrLimit.Errorf("token %q may take %d IDs a second, and %d at once: ask for fewer, or later", r.Name, r.Rate, l.bucket(r).Burst())
}

func (l *Limiter) bucket(r Rights) *rate.Limiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := bucketKey{r.Name, r.Rate}
	if l.buckets[key] == nil {
		if l.buckets == nil || len(l.buckets) >= maxBuckets {
			l.buckets = make(map[bucketKey]*rate.Limiter)
		}
		l.buckets[key] = rate.NewLimiter(rate.Limit(r.Rate), int(min(r.Rate, math.MaxInt/2/burstSeconds))*burstSeconds)
	}
	return l.buckets[key]
}
