package alloc

import (
	"context"
	"slices"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/internal/turn"
)

const (
	// maxChoreCost bounds an entry of chores. A command costs 1, and 1 more for each thing that it
	// drops. One that costs more than this has an entry to itself, and the FSM bounds its work.
	maxChoreCost = 500
	// choreBatch is how many sequences the leader gathers before it commits their chores.
	choreBatch = maxChoreCost / 2
	// maxChoreRest bounds the rest after an entry, which may have been slow for another reason.
	maxChoreRest = 100 * time.Millisecond
	// choreDelay is the most time that is expected to pass until an entry is proposed. The keys that
	// expire meanwhile count towards its cost.
	choreDelay = time.Second

	expiryInterval = 10 * time.Second
)

// chores paces the commands that drop what is old: request keys, series and ledger rows.
//
// Entries are applied one after another, so a caller waits for the chores that lie ahead of its
// own command. There is therefore one small entry of chores at a time, and then a rest as long as
// that took. In the rest the waiting callers are served, and a slower follower catches up.
type chores struct {
	// turn is held during an entry and the rest before it, and guards restUntil.
	turn      turn.Lock
	restUntil time.Time
}

// commitChores is [queue.commit] for chores, which it spreads over as many entries as they need.
// After an error, some may have been committed.
func (l *Leader) commitChores(ctx context.Context, commands []fsm.Command, effect func([]fsm.Result)) (results []fsm.Result, err error) {
	for len(results) < len(commands) {
		some, err := l.commitChoreEntry(ctx, commands[len(results):], effect)
		if err != nil {
			return nil, err
		}
		results = append(results, some...)
	}
	return results, nil
}

// commitChoreEntry commits as many of the first commands as fit one entry.
func (l *Leader) commitChoreEntry(ctx context.Context, commands []fsm.Command, effect func([]fsm.Result)) ([]fsm.Result, error) {
	l.chores.turn.Lock()
	defer l.chores.turn.Unlock()
	select {
	case <-time.After(time.Until(l.chores.restUntil)):
	case <-ctx.Done():
		return nil, errTimeout
	}
	fit, uptime := 0, l.leadership.Uptime()+choreDelay
	for cost := 0; fit < len(commands); fit++ {
		if cost += 1 + l.leadership.State().Drops(commands[fit], uptime); cost > maxChoreCost && fit > 0 {
			break
		}
	}
	began := time.Now()
	results, err := l.queue.commit(ctx, commands[:fit], effect)
	l.chores.restUntil = time.Now().Add(min(time.Since(began), maxChoreRest))
	return results, err
}

// expireKeys runs until the Leadership ends, and periodically drops the expired request keys of
// gapless sequences. A sequence that gets no more requests would otherwise keep its keys for ever.
func (l *Leader) expireKeys() {
	ctx := l.leadership.Context()
	ticker := time.NewTicker(expiryInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			l.dropExpiredKeys(ctx, l.leadership.Uptime())
		}
	}
}

// dropExpiredKeys drops all the keys that have expired at that uptime. What an error leaves undone
// is found again the next time.
func (l *Leader) dropExpiredKeys(ctx context.Context, uptime time.Duration) {
	state := l.leadership.State()
	for from := ""; ; {
		names, _ := state.Expired(uptime, from, choreBatch) // a fault stops the node
		if len(names) == 0 {
			return
		}
		from = names[len(names)-1]
		commands := make([]fsm.Command, len(names))
		for i, name := range names {
			commands[i] = l.expiryOf(name)
		}
		// One command may not drop all the expired keys of its sequence.
		for len(commands) > 0 {
			if _, err := l.commitChores(ctx, commands, nil); err != nil {
				return
			}
			commands = slices.DeleteFunc(commands, func(cmd fsm.Command) bool { return state.Drops(cmd, uptime) == 0 })
		}
	}
}
