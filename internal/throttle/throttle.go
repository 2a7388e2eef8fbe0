// Package throttle keeps an event that repeats from flooding a log.
package throttle

import (
	"sync"
	"time"
)

const (
	period = time.Minute
	// maxKeys bounds both the lines of a period and the memory, since strangers may choose
	// the keys.
	maxKeys = 16
)

// Keys allows each key once a minute, and 16 keys in all. The zero value is ready for use.
type Keys struct {
	mu      sync.Mutex
	began   time.Time
	allowed map[string]bool
}

// Allow reports whether the event with this key should be logged now.
func (k *Keys) Allow(key string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.began) >= period {
		k.began, k.allowed = time.Now(), make(map[string]bool)
	}
	if k.allowed[key] || len(k.allowed) >= maxKeys {
		return false
	}
	k.allowed[key] = true
	return true
}
