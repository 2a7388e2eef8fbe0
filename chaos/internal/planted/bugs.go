package main

import "github.com/idraft/idraft/internal/overlay"

// bug is a change to the product that breaks one of its promises.
type bug struct {
	name string
	// faults are those that should bring it out, unless drill names the drill that should.
	faults, drill string
	// rules are the checkers' rules of which one must catch it. A crash would not do.
	rules []string
	// pkg and test name the test that must catch it instead, if it is a bug that faults
	// on whole processes seldom bring out.
	pkg, test string
	edits     []overlay.Edit
}

var bugs = []bug{
	{
		name:   "gapless-before-commit",
		faults: "kill,partition",
		rules:  []string{"no-overlap", "same-answer"},
		// A new key is answered from the leader's own count while its grant is on its way.
		edits: []overlay.Edit{{File: "cluster/alloc/gapless.go", Old: `
			grants = append(grants, &fsm.Grant{Name: req.Sequence, Series: series, Key: req.Key, Count: req.Count, Seen: req.Seen, Owner: owner, Remark: remark})
`, New: `
			grant := &fsm.Grant{Name: req.Sequence, Series: series, Key: req.Key, Count: req.Count, Owner: owner, Remark: remark}
			if early, ok := w.answerEarly(b.Leader, grant); ok {
				b.results[i] = early
				continue
			}
			grants = append(grants, grant)
`}, {File: "cluster/alloc/window.go", Old: `
type window struct {
`, New: `
func (w *window) answerEarly(l *Leader, grant *fsm.Grant) (Result, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, _, err := l.leadership.State().Lookup(grant.Name, grant.Series.Scope, grant.Key); err == nil || w.def.Increment != 1 || w.def.HasSeries() || w.early[grant.Key] {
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
		edits: []overlay.Edit{{File: "cluster/alloc/alloc.go", Old: `
	a.leader.Store(l)
`, New: `
	if a.kept != nil {
		l.windows = a.kept
	}
	for i := range l.windows.shards {
		for _, w := range l.windows.shards[i].slots {
			if w != nil {
				w.reserve, w.pending = l.queue.pushExtension, nil
			}
		}
	}
	a.kept = l.windows
	a.leader.Store(l)
`}, {File: "cluster/alloc/alloc.go", Old: `
type Allocator struct {
`, New: `
type Allocator struct {
	kept *windowTable
`}},
	},
	{
		name:   "ordered-without-quorum",
		faults: "pause,partition",
		rules:  []string{"real-time-order"},
		edits:  []overlay.Edit{{File: "cluster/alloc/ranges.go", Old: "w != nil && w.mode == ids.Ordered", New: "w != nil && false"}},
	},
	{
		name:   "snapshot-drops-mark",
		faults: "kill",
		rules:  []string{"no-overlap"},
		// Only idle sequences lose theirs, which no later entry repairs.
		edits: []overlay.Edit{{File: "fsm/snapshot.go", Old: `s.each(w.Write)`, New: `s.each(func(key, value []byte) error {
		if _, persisting := out.(raft.SnapshotSink); persisting && bytes.HasSuffix(key, []byte("/unique/idle")) {
			var s Sequence
			_ = decode(value, &s)
			s.Mark = 0
			value = encode(&s)
		}
		return w.Write(key, value)
	})`}},
	},
	{
		name:   "keys-forgotten-at-failover",
		faults: "kill,pause",
		rules:  []string{"same-answer"},
		// The table of keys is in effect a new one for each leader.
		edits: []overlay.Edit{
			{File: "cluster/alloc/gapless.go", Old: "Key: req.Key, Count", New: `Key: fmt.Sprintf("%p/%s", b.Leader, req.Key), Count`},
			{File: "cluster/alloc/gapless.go", Old: "\t\"errors\"\n", New: "\t\"errors\"\n\t\"fmt\"\n"},
		},
	},
	{
		name:   "log-not-synced",
		faults: "power",
		rules:  []string{"no-overlap", "backwards"},
		edits:  []overlay.Edit{{File: "cluster/internal/disk/dir.go", Old: "d.watchdog.opts.Device != nil && d.watchdog.opts.Device.Simulated(),", New: "name == logFile,"}},
	},
	{
		name:   "lease-below-mark",
		faults: "clock,kill",
		rules:  []string{"one-holder", "no-overlap"},
		// A released worker is leased from cluster time, though its last holder borrowed beyond that.
		edits: []overlay.Edit{
			{File: "fsm/lease.go", Old: "free == nil && w.firstUnused() <= now", New: "free == nil && w.lease.until <= now"},
			{File: "fsm/lease.go", Old: "from: max(w.mark, now)", New: "from: now"},
		},
	},
	{
		name:   "rewound-member-votes",
		faults: "rewind",
		rules:  []string{"no-overlap", "backwards"},
		edits:  []overlay.Edit{{File: "cluster/internal/witness/witness.go", Old: "s.Halt == nil && s.Rewind == nil && !s.Starting", New: "s.Halt == nil && !s.Starting"}},
	},
	{
		name:  "restore-at-marks",
		drill: "standby",
		rules: []string{"no-overlap"},
		edits: []overlay.Edit{{File: "fsm/ceiling.go", Old: "w.archive.promises() && s.HasCeiling()", New: "false"}},
	},
	{
		name:   "period-reopened",
		faults: "date",
		rules:  []string{"stays-closed", "no-overlap"},
		// The floor follows a clock that steps back.
		edits: []overlay.Edit{
			{File: "fsm/period.go", Old: "return s.Floor() < s.Reset.Add(current, -s.KeepPeriods) && s.FloorMayRise(uptime)",
				New: "return s.Floor() < s.Reset.Add(current, -s.KeepPeriods) && s.FloorMayRise(uptime) || current != 0 && s.Floor() > s.Reset.Add(current, -s.KeepPeriods)"},
			{File: "fsm/period.go", Old: "period: s.Reset.Add(s.Floor(), 1),", New: "period: min(s.Reset.Add(s.Floor(), 1), s.Reset.Add(cmd.Current, -s.KeepPeriods)),"},
			{File: "cluster/alloc/periods.go", Old: "; s.FloorMayRise(uptime) {", New: "; true {"},
			{File: "cluster/alloc/periods.go", Old: "max(p.floor.Load(), uint32(s.Floor()))", New: "uint32(s.Floor())"},
		},
	},
	{
		name: "floor-follows-the-clock",
		pkg:  "./chaos/sim", test: "TestAWildClockCannotCloseToday",
		edits: []overlay.Edit{{File: "fsm/period.go", Old: "uptime-f.uptime >= length/2", New: "uptime >= f.uptime"}},
	},
	{
		name: "archive-unread-at-start",
		pkg:  "./chaos/sim", test: "TestAClusterThatWasPutBackReadsItsArchiveBeforeItServes",
		edits: []overlay.Edit{{File: "cluster/leadership.go", Old: "l.checkArchiveAtStart();", New: ""}},
	},
	{
		name: "reserve-past-ceiling",
		pkg:  "./chaos/sim", test: "TestAReplacedSiteStopsAtItsCeilingsWhereItsStandbyBegins",
		edits: []overlay.Edit{
			{File: "fsm/mark.go", Old: "max(c.ceiling(t.meta.Archive), c.mark) - c.mark", New: "cmd.Count"},
			{File: "cluster/alloc/window.go", Old: "w.archive.Ceiling(w.name, w.series.Period)", New: "w.def.Capacity()"},
		},
	},
	{
		name: "twins-share-a-lease",
		pkg:  "./cluster/alloc", test: "TestSnowflakeTwinsMintUnderTheirOwnLeases",
		edits: []overlay.Edit{{File: "cluster/alloc/traits.go", Old: "t := new(*shared)", New: "t := shared"}},
	},
	{
		name: "changes-overwritten",
		pkg:  "./fsm", test: "TestLaterChangesDoNotOverwriteThoseThatAreBeingExported",
		edits: []overlay.Edit{{File: "fsm/changes.go", Old: "kept := make([]byte, 0, len(c.log))", New: "kept := c.log[:0]"}},
	},
	{
		name: "lookup-during-sweep",
		pkg:  "./fsm", test: "TestReadersNeverMissAKeyOnItsWayToTheFile",
		edits: []overlay.Edit{{File: "fsm/fsm.go", Old: "\tf.keysMu.RLock()\n\tdefer f.keysMu.RUnlock()\n", New: ""}},
	},
	{
		name: "snapshot-during-sweep",
		pkg:  "./fsm", test: "TestReadersNeverMissAKeyOnItsWayToTheFile",
		edits: []overlay.Edit{{File: "fsm/snapshot.go", Old: "\tf.keysMu.RLock()\n\tdefer f.keysMu.RUnlock()\n", New: ""}},
	},
	{
		name: "snapshot-shares-key-buffer",
		pkg:  "./fsm", test: "TestSnapshotAndRestoreKeepApartFromBufferedKeys",
		edits: []overlay.Edit{{File: "fsm/snapshot.go", Old: "keys: f.keys.clone()", New: "keys: &f.keys"}},
	},
	{
		name: "changes-miss-key-buffer",
		pkg:  "./fsm", test: "TestRecordOfChangesHoldsBufferedKeys",
		edits: []overlay.Edit{{File: "fsm/changes.go", Old: "if _, buffered := t.getBuffered(key); buffered {", New: "if false {"}},
	},
	{
		name: "lease-past-ceiling",
		pkg:  "./chaos/sim", test: "TestAReplacedSiteStopsAtItsCeilingsWhereItsStandbyBegins",
		edits: []overlay.Edit{{File: "fsm/ceiling.go", Old: "\treturn w.ceiling.inForce(a)\n", New: "\treturn layout.Ticks()\n"}},
	},
	{
		name: "gapless-not-held",
		pkg:  "./chaos/sim", test: "TestRandomArchiveAdoption",
		edits: []overlay.Edit{{File: "fsm/gapless.go", Old: "if c.held() {", New: "if false {"}},
	},
	{
		name: "histories-not-compared",
		pkg:  "./chaos/sim", test: "TestAMemberThatReturnsWithLostEntriesHaltsTheCluster",
		edits: []overlay.Edit{{File: "cluster/internal/witness/witness.go", Old: "w.learn(s.History, from.Name)", New: ""}},
	},
	{
		name: "copy-admitted",
		pkg:  "./chaos/sim", test: "TestTheOtherMembersTurnAwayACopyThatCannotReachItsOriginal",
		edits: []overlay.Edit{{File: "cluster/internal/peer/copies.go", Old: "addresses); original != \"\" {", New: "nil); original != \"\" {"}},
	},
	{
		name: "snapshot-sent-for-ever",
		pkg:  "./chaos/sim", test: "TestALostReplyToTheEntriesAfterASnapshot",
		edits: []overlay.Edit{{File: "cluster/inbound.go", Old: "if req.PrevLogEntry > snapshot.Index {", New: "if true {"}},
	},
	{
		name: "stalled-leader-stays",
		pkg:  "./chaos/sim", test: "TestALeaderWhoseDiskStallsGivesWay",
		edits: []overlay.Edit{{File: "cluster/stall.go", Old: "go n.transport.startElectionOn(next)", New: ""}},
	},
	{
		name: "record-before-the-first-poll",
		pkg:  "./chaos/sim", test: "TestAClusterAtNewAddressesWritesNothingWhileItWaitsForAMember",
		edits: []overlay.Edit{{File: "cluster/archive_moved.go", Old: "case <-l.polled:", New: "case <-l.clock.known:"}},
	},
	{
		name: "commit-before-own-sync",
		pkg:  "./chaos/sim", test: "TestAnEntryThatTheLeaderHasNotSyncedIsNotCommitted",
		edits: []overlay.Edit{{File: "cluster/overlap.go", Old: "return n.dir.AwaitSynced(req.Entries[len(req.Entries)-1].Index)", New: "return nil"}},
	},
	{
		name: "only-voter-overlaps",
		pkg:  "./chaos/sim", test: "TestAnOnlyVoterCommitsNothingThatItHasNotSynced",
		edits: []overlay.Edit{{File: "cluster/overlap.go", Old: " && s.ID != n.self.ID", New: ""}},
	},
	{
		name: "follower-overlaps",
		pkg:  "./chaos/sim", test: "TestAFollowerAcknowledgesNothingThatItHasNotSynced",
		edits: []overlay.Edit{{File: "cluster/overlap.go", Old: "n.leads(logs[0].Term) &&", New: "true &&"}},
	},
	{
		name: "change-of-voters-overlaps",
		pkg:  "./cluster", test: "TestTheRemovalOfTheLastOtherVoterIsSyncedBeforeItCommits",
		edits: []overlay.Edit{{File: "cluster/overlap.go", Old: "log.Type != raft.LogCommand", New: "false"}},
	},
	{
		name: "heartbeats-after-step-down",
		pkg:  "./chaos/sim", test: "TestAStalledLeaderGivesWayThoughItsFirstChoiceGetsNoVote",
		edits: []overlay.Edit{{File: "cluster/transport.go", Old: "if !t.node.leads(req.Term) {", New: "if false {"}},
	},
	{
		name: "truncation-in-steps",
		pkg:  "./cluster/internal/disk", test: "TestOnlyACompactionIsDoneInSteps",
		edits: []overlay.Edit{{File: "cluster/internal/disk/compact.go", Old: " && first == oldest", New: ""}},
	},
	{
		name: "steps-beyond-the-snapshot",
		pkg:  "./cluster/internal/disk", test: "TestOnlyACompactionIsDoneInSteps",
		edits: []overlay.Edit{{File: "cluster/internal/disk/compact.go", Old: " && last <= d.SnapshotEnd().Index", New: ""}},
	},
	{
		name: "write-passes-pending-append",
		pkg:  "./cluster/internal/disk", test: "TestLaterWritesWaitForAPendingAppend",
		edits: []overlay.Edit{{File: "cluster/internal/disk/pending.go", Old: "d.AwaitSynced(math.MaxUint64)", New: "d.AwaitSynced(math.MaxUint64 & 0)"}},
	},
	{
		name: "round-without-own-term",
		pkg:  "./cluster", test: "TestConfirmNeedsTheNodeItselfToLeadInThatTerm",
		edits: []overlay.Edit{{File: "cluster/quorum.go", Old: "if !l.node.leads(uint64(l.number)) {", New: "if false {"}},
	},
	{
		name: "round-after-leadership",
		pkg:  "./cluster", test: "TestConfirmFailsOnceTheLeadershipHasEndedWithinItsTerm",
		edits: []overlay.Edit{{File: "cluster/quorum.go", Old: "if !p.leads || ctx.Err() != nil {", New: "if !p.leads {"}},
	},
	{
		name: "round-shared-after-sending",
		pkg:  "./cluster", test: "TestConfirmDoesNotJoinARoundThatACallerRuns",
		edits: []overlay.Edit{{File: "cluster/quorum.go", Old: "go func() { l.finishRound(r, l.startPoll()) }()", New: "go l.finishRound(r, &poll{leadership: l, leads: true, voters: 1, agreed: 1})"}},
	},
	{
		name: "ordered-only-when-first",
		pkg:  "./chaos/sim", test: "TestADeposedLeaderAnswersNothingThatNeedsTheLead",
		edits: []overlay.Edit{{File: "cluster/alloc/ranges.go", Old: "for _, w := range b.windows {", New: "for _, w := range b.windows[:1] {"}},
	},
	{
		name: "seal-without-swap",
		pkg:  "./client", test: "TestSealedBlockGivesNoMoreIDs",
		edits: []overlay.Edit{{File: "client/buffer.go", Old: "open.taken.Swap(open.Count)", New: "open.taken.Load()"}},
	},
	{
		name: "lease-id-from-holder",
		pkg:  "./chaos/sim", test: "TestTwoHoldersOfOneNameNeverShareALease",
		edits: []overlay.Edit{{File: "cluster/alloc/leases.go", Old: "ID: rand.Text(),", New: "ID: holder + rand.Text()[:0],"}},
	},
	{
		name: "one-prefix-for-all-keys",
		pkg:  "./client", test: "TestClientsNeverMakeUpTheSameKey",
		edits: []overlay.Edit{{File: "client/call.go", Old: "rand.Read(k.prefix[:])", New: "rand.Read(nil)"}},
	},
}
