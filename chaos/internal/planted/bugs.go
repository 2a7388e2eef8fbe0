package main

// bug is a change to the product that breaks one of its promises.
type bug struct {
	name string
	// faults are those that should bring it out.
	faults string
	// rules are the checkers' rules of which one must catch it. A crash would not do.
	rules []string
	// pkg and test name the test that must catch it instead, if it is a bug that faults
	// on whole processes seldom bring out.
	pkg, test string
	edits     []edit
}

// edit replaces text that occurs once in a file.
type edit struct{ file, old, new string }

var bugs = []bug{
	{
		name:   "gapless-before-commit",
		faults: "kill,partition",
		rules:  []string{"no-overlap", "same-answer"},
		// A new key is answered from the leader's own count while its grant is on its way.
		edits: []edit{{"cluster/alloc/ranges.go", `
			grants = append(grants, &fsm.Grant{Name: req.Sequence, Key: req.Key, Count: req.Count, Seen: req.Seen})
`, `
			grant := &fsm.Grant{Name: req.Sequence, Key: req.Key, Count: req.Count}
			if early, ok := w.answerEarly(b.Leader, grant); ok {
				b.results[i] = early
				continue
			}
			grants = append(grants, grant)
`}, {"cluster/alloc/window.go", `
type window struct {
`, `
func (w *window) answerEarly(l *Leader, grant *fsm.Grant) (Result, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, err := l.term.State().Lookup(grant.Name, grant.Key); err == nil || w.def.Increment != 1 || w.early[grant.Key] {
		return Result{}, false
	}
	if w.early == nil {
		w.early = map[string]bool{}
	}
	w.early[grant.Key] = true
	l.queue.push(false, proposal{commands: []fsm.Command{grant}, applied: func([]fsm.Result) {}})
	from := w.next
	w.next += ids.Position(grant.Count)
	w.end = w.next
	return Result{Range: w.def.Range(from, w.next), Seen: w.next}, true
}

type window struct {
	early map[string]bool
`}},
	},
	{
		name:   "window-across-terms",
		faults: "pause,partition",
		rules:  []string{"real-time-order", "backwards"},
		edits: []edit{{"cluster/alloc/alloc.go", `
	a.leader.Store(l)
`, `
	for name, w := range a.kept {
		w.reserve, w.extending, w.waiters = l.queue.pushExtension, false, nil
		l.windows[name] = w
	}
	a.kept = l.windows
	a.leader.Store(l)
`}, {"cluster/alloc/alloc.go", `
type Allocator struct {
`, `
type Allocator struct {
	kept map[string]*window
`}},
	},
	{
		name:   "ordered-without-quorum",
		faults: "pause,partition",
		rules:  []string{"real-time-order"},
		edits:  []edit{{"cluster/alloc/ranges.go", "w != nil && w.mode == ids.Ordered", "w != nil && false"}},
	},
	{
		name:   "snapshot-drops-mark",
		faults: "kill",
		rules:  []string{"no-overlap"},
		// Only idle sequences lose theirs, which no later entry repairs.
		edits: []edit{{"fsm/snapshot.go", `
		return w.Write(key, value)
`, `
		if _, persisting := out.(raft.SnapshotSink); persisting && bytes.HasSuffix(key, []byte("/unique/idle")) {
			var s Sequence
			_ = decode(value, &s)
			s.Mark = 0
			value = encode(&s)
		}
		return w.Write(key, value)
`}},
	},
	{
		name:   "keys-forgotten-at-failover",
		faults: "kill,pause",
		rules:  []string{"same-answer"},
		// The table of keys is in effect a new one for each leader.
		edits: []edit{
			{"cluster/alloc/ranges.go", "Key: req.Key, Count", `Key: fmt.Sprintf("%p/%s", b.Leader, req.Key), Count`},
			{"cluster/alloc/ranges.go", "\t\"errors\"\n", "\t\"errors\"\n\t\"fmt\"\n"},
		},
	},
	{
		name:   "log-not-synced",
		faults: "power",
		rules:  []string{"no-overlap", "backwards"},
		edits:  []edit{{"cluster/internal/disk/dir.go", "d.guard.opts.Device != nil && d.guard.opts.Device.Simulated(),", "name == logFile,"}},
	},
	{
		name:   "lease-below-mark",
		faults: "clock,kill",
		rules:  []string{"one-holder", "no-overlap"},
		// A released worker is leased from cluster time, though its last holder borrowed beyond that.
		edits: []edit{
			{"fsm/lease.go", "free == nil && w.unused() <= now", "free == nil && w.lease.until <= now"},
			{"fsm/lease.go", "from: max(w.mark, now)", "from: now"},
		},
	},
	{
		name: "snapshot-sent-for-ever",
		pkg:  "./chaos/sim", test: "TestALostReplyToTheEntriesAfterASnapshot",
		edits: []edit{{"cluster/inbound.go", "if req.PrevLogEntry > snapshot.Index {", "if true {"}},
	},
	{
		name: "stalled-leader-stays",
		pkg:  "./chaos/sim", test: "TestALeaderWhoseDiskStallsGivesWay",
		edits: []edit{{"cluster/stall.go", "go n.transport.startElectionOn(next)", ""}},
	},
	{
		name: "round-without-own-term",
		pkg:  "./cluster", test: "TestConfirmNeedsTheNodeItselfToLeadInThatTerm",
		edits: []edit{{"cluster/confirm.go", "if !t.node.leads(uint64(t.number)) {", "if false {"}},
	},
	{
		name: "ordered-only-when-first",
		pkg:  "./chaos/sim", test: "TestADeposedLeaderAnswersNothingThatNeedsTheLead",
		edits: []edit{{"cluster/alloc/ranges.go", "for _, w := range b.windows {", "for _, w := range b.windows[:1] {"}},
	},
	{
		name: "seal-without-swap",
		pkg:  "./client", test: "TestSealedBlockGivesNoMoreIDs",
		edits: []edit{{"client/buffer.go", "open.taken.Swap(open.Count)", "open.taken.Load()"}},
	},
	{
		name: "lease-id-from-holder",
		pkg:  "./chaos/sim", test: "TestTwoHoldersOfOneNameNeverShareALease",
		edits: []edit{{"cluster/alloc/leases.go", "ID: rand.Text(),", "ID: holder + rand.Text()[:0],"}},
	},
	{
		name: "one-prefix-for-all-keys",
		pkg:  "./client", test: "TestClientsNeverMakeUpTheSameKey",
		edits: []edit{{"client/keys.go", "rand.Read(k.prefix[:])", "rand.Read(nil)"}},
	},
}
