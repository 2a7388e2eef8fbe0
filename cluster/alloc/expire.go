package alloc

import (
	"time"

	"github.com/idraft/idraft/fsm"
)

const (
	expiryInterval = 10 * time.Second
	// expiryBatch bounds the sequences whose keys one entry drops.
	expiryBatch = 8
)

// expireKeys drops the request keys that idle sequences would keep for ever.
func (l *Leader) expireKeys() {
	ctx := l.term.Context()
	ticker := time.NewTicker(expiryInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for uptime, from := l.term.Uptime(), ""; ; {
			names, _ := l.term.State().Expired(uptime, from, expiryBatch)
			if len(names) == 0 {
				break
			}
			from = names[0] // it may have more
			commands := make([]fsm.Command, len(names))
			for i, name := range names {
				commands[i] = &fsm.ExpireKeys{Name: name}
			}
			if _, err := l.queue.commit(ctx, commands, nil); err != nil {
				break
			}
		}
	}
}
