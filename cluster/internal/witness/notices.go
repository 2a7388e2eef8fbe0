package witness

import "time"

// Alarm says that a client has claimed to have seen more of a sequence than the cluster has
// issued.
type Alarm struct {
	// Token is the name of the client's token.
	Token    string `json:"token"`
	Sequence string `json:"sequence"`
	// Member is the name of the member that the client called, and Time is by its clock.
	Member string    `json:"member"`
	Time   time.Time `json:"time"`
}

// Notices are two facts that the whole cluster remembers outside the Raft log. Each has a
// counter that only rises, so members agree by keeping the highest that they have heard.
type Notices struct {
	// Alarm is the first that was raised since the last was cleared, or nil. Cleared counts
	// the clearings.
	Alarm   *Alarm `json:"alarm,omitempty"`
	Cleared uint64 `json:"cleared,omitempty"`
	// TokenSteps counts the steps that the cluster has taken through the token phases.
	TokenSteps uint64 `json:"tokenSteps,omitempty"`
}

// The token phases, through which a cluster goes round.
const (
	// tokensOptional ends when all members require tokens.
	tokensOptional = iota
	// tokensRequired ends when an admin opens the cluster.
	tokensRequired
	// tokensOpened ends when a member runs without tokens. Without this phase the cluster
	// would require them again before the admin had restarted a single node.
	tokensOpened
	tokenPhases
)

// TokensRequired reports whether a member without an admin token must refuse its callers.
func (n Notices) TokensRequired() bool { return n.TokenSteps%tokenPhases == tokensRequired }

func (n Notices) merge(other Notices) Notices {
	if other.Cleared > n.Cleared || other.Cleared == n.Cleared && n.Alarm == nil {
		n.Alarm, n.Cleared = other.Alarm, other.Cleared
	}
	n.TokenSteps = max(n.TokenSteps, other.TokenSteps)
	return n
}

// endPhase goes on to the next token phase, if the cluster is in the given one.
func (n Notices) endPhase(phase uint64) Notices {
	if n.TokenSteps%tokenPhases == phase {
		n.TokenSteps++
	}
	return n
}

// RaiseAlarm raises an alarm, unless one stands.
func (w *Witness) RaiseAlarm(a Alarm) {
	w.changeNotices(func(n Notices) Notices { return n.merge(Notices{Alarm: &a, Cleared: n.Cleared}) })
}

// ClearAlarm clears the alarm, even one that this member has not heard of yet.
func (w *Witness) ClearAlarm() {
	w.changeNotices(func(n Notices) Notices { return n.merge(Notices{Cleared: n.Cleared + 1}) })
}

// RequireTokens notes that every member requires tokens.
func (w *Witness) RequireTokens() {
	w.changeNotices(func(n Notices) Notices { return n.endPhase(tokensOptional) })
}

// OpenToAnyone notes that an admin has opened the cluster on purpose.
func (w *Witness) OpenToAnyone() {
	w.changeNotices(func(n Notices) Notices { return n.endPhase(tokensRequired) })
}

func (w *Witness) changeNotices(change func(Notices) Notices) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.setNotices(change(w.memory.Notices))
}

func (w *Witness) setNotices(n Notices) {
	if !w.cfg.RequiresTokens {
		n = n.endPhase(tokensOpened)
	}
	if n != w.memory.Notices {
		w.memory.Notices = n
		w.publish()
	}
}
