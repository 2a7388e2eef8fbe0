package archive_test

import (
	"errors"
	"fmt"
	"slices"

	"github.com/idraft/idraft/internal/archive"
	"github.com/idraft/idraft/internal/store"
)

const (
	// maxRecords is above the number of any record, and maxFaults bounds a scenario's faults.
	maxRecords = 12
	maxFaults  = 2
)

// The first cluster enables the archive, and the others are restored from it.
var clusterNames = [...]string{"A", "B", "C"}

// The actors of a cluster. Its restore has the place of its leader until it has a log.
const (
	leader = iota
	pruner
	firstDeposed
	actorsPerCluster = firstDeposed + maxFaults
)

// world is one state of the exploration. Equal worlds have the same futures.
type world struct {
	records  [maxRecords]*storedRecord
	clusters [len(clusterNames)]site
	// inFlight holds the creates that have failed, and may land at any time or never.
	inFlight [maxFaults]*storedRecord
	faults   int
}

// site is one cluster.
type site struct {
	log    *logState
	actors [actorsPerCluster]actor
	// claimed is whether the cluster has enabled the archive or created a takeover. replaced is
	// whether another has since created a takeover above all records. No actor sees these.
	claimed, replaced bool
	halted            bool
}

type actor struct {
	process *process
	// view is the state on the actor's node. It lies behind the cluster's if the actor is deposed,
	// or has a commit that is yet to land.
	view *logState
	// listing holds the records that there were when its slow listing began, or is empty.
	listing numberSet
	// caughtUp is whether a deposed leader's node has applied entries of its successor.
	caughtUp bool
	// disturbed is whether the process has met a fault, and so may fail.
	disturbed bool
	// mayFall is whether the leader has just begun a Write, or had the log's answer to a Commit
	// or a Confirm; see [explorer.isLocal].
	mayFall bool
}

// place names an actor.
type place struct{ cluster, role int }

func (w *world) at(p place) *actor { return &w.clusters[p.cluster].actors[p.role] }

func (w *world) present() (s numberSet) {
	for number, record := range w.records {
		if record != nil {
			s |= 1 << number
		}
	}
	return s
}

// eachMove passes each world that can follow w to [explorer.settle].
func (x *explorer) eachMove(w *world) {
	for c := range w.clusters {
		for role := range actorsPerCluster {
			// A restore would find nothing before the first record.
			if p := (place{c, role}); w.at(p).process != nil && (c == 0 || w.present() != 0) {
				x.step(w, p)
			}
		}
		if x.unreduced {
			x.changeLeader(w, c)
		}
	}
	for i, record := range w.inFlight {
		if record != nil {
			next := *w
			next.inFlight[i] = nil
			if x.create(&next, record) == nil {
				x.reach(aCreateLandsLate)
			}
			x.tell(event{text: "the store now gets the failed create of", record: record}, func() { x.settle(&next) })
		}
	}
}

// isLocal reports whether an actor's next step can be taken at once, without trying the steps of
// others first. That holds if no such step can change its outcome or be prevented by it:
//
//   - Only a leader changes its cluster's log. Others only read it, and they may read old states.
//   - A deposed leader can do to the store all that it could have done as the leader. So a change
//     of leader is tried only at the earliest moments, which mayFall marks.
//   - A record that exists stays as it is, unless there is pruning.
func (x *explorer) isLocal(w *world, p place) bool {
	a := w.at(p)
	if a.process == nil {
		return false
	}
	switch c := &a.process.call; c.op {
	case opCommit, opConfirm:
		return true
	case opArchive, opExport:
		return p.role == leader || a.caughtUp
	case opOpen:
		return a.mayFall || !x.pruning && w.records[c.number] != nil
	default:
		return a.mayFall
	}
}

// settle takes all local steps, in every way, and visits the worlds that result.
func (x *explorer) settle(w *world) {
	if x.broken == "" && !x.unreduced {
		for c := range w.clusters {
			for role := range actorsPerCluster {
				if p := (place{c, role}); x.isLocal(w, p) {
					x.step(w, p)
					return
				}
			}
		}
	}
	x.visit(*w)
}

// changeLeader deposes a leader, which goes on to the end of its Write. That covers a crash too,
// since it may never take another step.
func (x *explorer) changeLeader(w *world, c int) {
	if s := &w.clusters[c]; !x.mayFail(w) || s.log == nil || s.actors[leader].process == nil {
		return
	}
	next := *w
	next.faults++
	s, role := &next.clusters[c], firstDeposed
	for s.actors[role].process != nil {
		role++
	}
	s.actors[role] = actor{process: s.actors[leader].process, view: s.actors[leader].view, listing: s.actors[leader].listing}
	s.actors[leader] = actor{view: s.log}
	x.beginWrite(&next, c)
	x.tell(event{who: clusterNames[c], text: "has a new leader"}, func() { x.settle(&next) })
}

// beginWrite has the leader store another record, unless the cluster has all that it may store.
func (x *explorer) beginWrite(w *world, c int) {
	s := &w.clusters[c]
	if view := s.actors[leader].view; s.log.stored < x.records[c] {
		s.actors[leader] = actor{process: x.writers[c], view: view, disturbed: view != s.log, mayFall: !x.unreduced && x.mayFail(w)}
	} else {
		s.actors[leader] = actor{}
	}
}

// step answers an actor's call in each possible way.
func (x *explorer) step(w *world, p place) {
	next := *w
	a := next.at(p)
	if a.mayFall {
		a.mayFall = false
		x.changeLeader(&next, p.cluster)
		x.settle(&next)
		return
	}
	switch c := &a.process.call; c.op {
	case opList:
		x.stepList(&next, p)
	case opOpen:
		if record := w.records[c.number]; record != nil {
			x.answer(&next, p, answer{record: record})
		} else {
			x.answer(&next, p, answer{err: store.ErrNotFound})
		}
	case opCreate:
		if c.number <= x.highestNumber() {
			x.stepCreate(&next, p)
		}
	case opRemove:
		if x.endlessListings || !w.isNewestInAListing(c.number) {
			next.records[c.number] = nil
			x.answer(&next, p, answer{})
		}
	case opArchive, opExport:
		x.stepRead(&next, p)
	default:
		x.stepCommit(&next, p)
	}
}

// mayFail reports whether a call may fail, or a leader change.
func (x *explorer) mayFail(w *world) bool { return w.faults < x.faults && !x.slowListings }

// failCall has an actor's call fail with an unknown outcome, if one more fault is allowed.
// inFlight, unless nil, is the record that may yet land.
func (x *explorer) failCall(w *world, p place, inFlight *storedRecord) {
	if !x.mayFail(w) {
		return
	}
	next := *w
	next.inFlight[slices.Index(w.inFlight[:], nil)] = inFlight
	next.faults++
	next.at(p).disturbed = true
	x.answer(&next, p, answer{err: errUnknown})
}

// stepList lists the records at one moment, or else slowly. A slow listing shows or misses each
// record that is created or removed between its beginning and its end.
func (x *explorer) stepList(w *world, p place) {
	a, now := w.at(p), w.present()
	after, began := a.process.call.number, a.listing
	if began == 0 {
		if x.slowListings && now != 0 && w.faults < x.faults {
			next := *w
			next.faults++
			next.at(p).listing = now
			x.tell(event{who: w.name(p), text: "begins a slow listing"}, func() { x.settle(&next) })
		}
		x.answer(w, p, answer{listed: now.after(after)})
		return
	}
	a.listing = 0
	changed := (began ^ now).after(after)
	for shown := changed; ; shown = (shown - 1) & changed {
		if shown&now != changed&now && shown&began != changed&began {
			x.reach(aListingIsOfNoMoment)
		}
		next := *w
		if x.answer(&next, p, answer{listed: (began & now).after(after) | shown}); shown == 0 {
			return
		}
	}
}

func (w *world) isNewestInAListing(number uint64) bool {
	for c := range w.clusters {
		for _, a := range w.clusters[c].actors {
			if a.listing.highest() == number {
				return true
			}
		}
	}
	return false
}

func (x *explorer) stepCreate(w *world, p place) {
	record := w.at(p).process.call.record
	x.failCall(w, p, record)
	err := x.create(w, record)
	if err == nil {
		if p.role >= firstDeposed {
			x.reach(aDeposedLeaderCreates)
		}
		// The store's client has lost the reply and tried again. That must not fail the process.
		if x.mayFail(w) {
			next := *w
			next.faults++
			x.tell(event{text: "the store loses its reply to the create of", record: record}, func() { x.answer(&next, p, answer{err: store.ErrExists}) })
		}
	}
	x.answer(w, p, answer{err: err})
}

// create stores a record in w, unless its number is taken.
func (x *explorer) create(w *world, record *storedRecord) error {
	if w.records[record.Number] != nil {
		return store.ErrExists
	}
	isNewest, isTakeover := record.Number > w.present().highest(), record.Kind == archive.Takeover
	w.records[record.Number] = record
	switch {
	case !isNewest && isTakeover:
		x.reach(aTakeoverGetsAPrunedNumber)
	case !isNewest:
		x.reach(aRecordGetsAPrunedNumber)
	}
	for c := range w.clusters {
		switch s := &w.clusters[c]; {
		case !isTakeover:
		case clusterNames[c] == record.Cluster:
			s.claimed, s.replaced = true, false
		case isNewest:
			s.replaced = s.claimed
		}
	}
	return nil
}

// stepRead answers from the actor's view. One that lies behind may first move on to any later
// state, which a deposed leader's does only once.
func (x *explorer) stepRead(w *world, p place) {
	a := w.at(p)
	view := w.clusters[p.cluster].log
	if a.caughtUp {
		view = a.view
	}
	for ; view != a.view.parent; view = view.parent {
		if p.role == leader && view != a.view {
			x.reach(aFailedCommitLands)
		}
		read := func(full bool) {
			next := *w
			next.at(p).view, next.at(p).caughtUp = view, a.caughtUp || p.role != leader && view != a.view
			x.answer(&next, p, answer{state: view, full: full})
		}
		c := &a.process.call
		full := c.op == opExport && view.exports[c.full].full
		// A node that has lost track of the changes exports all. Only pruning makes much of that.
		if read(full); c.op == opExport && !full && x.pruning {
			read(true)
		}
	}
}

// stepCommit answers a Commit or a Confirm.
func (x *explorer) stepCommit(w *world, p place) {
	if p.role != leader {
		x.answer(w, p, answer{err: errDeposed})
		return
	}
	s, a := &w.clusters[p.cluster], w.at(p)
	a.view, a.mayFall = s.log, !x.unreduced && x.mayFail(w)
	if a.process.call.op == opConfirm {
		x.answer(w, p, answer{})
		return
	}
	x.failCall(w, p, nil)
	before := s.log
	s.log = x.states.after(before, a.process.call.entry)
	x.tell(event{who: clusterNames[p.cluster], issued: s.log, quiet: s.log.values == before.values && s.log.ticks == before.ticks}, func() {
		x.checkIssued(w, p.cluster)
		// The leader's view stays behind, so to the leader the entry lands now or at any later step.
		x.tell(event{who: clusterNames[p.cluster], text: "logs the next commit, although it fails"}, func() { x.failCall(w, p, nil) })
		a.view = s.log
		x.answer(w, p, answer{err: s.log.refusal})
	})
}

// answer resumes an actor, and goes on from the world that results. It may change w.
func (x *explorer) answer(w *world, p place, with answer) {
	a := w.at(p)
	before := a.process
	readsPresent := p.role == leader && with.state != nil && with.state == w.clusters[p.cluster].log
	x.tell(event{who: w.name(p), call: &before.call, answer: with, quiet: readsPresent}, func() {
		a.process = x.processes.resume(before, with)
		switch op := before.call.op; {
		case a.process.call.op == opReturn:
			x.finish(w, p)
			x.settle(w)
		case p.role >= firstDeposed && (op == opArchive || op == opExport) && !x.unreduced:
			// The later a deposed leader reads its state, the more it may find. So it does so
			// just before its next call.
			x.step(w, p)
		default:
			x.settle(w)
		}
	})
}

// finish acts on the result of a process, as the Keeper and the restore command do.
func (x *explorer) finish(w *world, p place) {
	s, a := &w.clusters[p.cluster], w.at(p)
	r, who := &a.process.result, w.name(p)
	switch _, unplanned := errors.AsType[*archive.UnplannedError](r.err); {
	case unplanned:
		if !s.replaced {
			x.fail("%s halts a cluster that nothing has replaced: %v", who, r.err)
		}
		x.reach(aReplacedClusterHalts)
		s.halted, s.actors[leader], *a = true, actor{}, actor{}
	case p.role != leader:
		*a = actor{}
	case r.err != nil && s.claimed && !s.replaced && !a.disturbed:
		x.fail("%s fails, although it has met no fault and nothing has replaced it: %v", who, r.err)
	case s.log == nil:
		if *a = (actor{view: r.restored}); r.err == nil {
			s.log = r.restored
			x.checkIssued(w, p.cluster)
			x.beginWrite(w, p.cluster)
		}
	default:
		if x.pruning && r.err == nil && r.stored.Kind == archive.Full && r.stored.Number > 1 && s.actors[pruner].process == nil {
			s.actors[pruner].process = x.pruners[r.stored.Number]
		}
		x.beginWrite(w, p.cluster)
	}
}

// checkIssued compares what one cluster has issued with what the others have.
func (x *explorer) checkIssued(w *world, c int) {
	ours, issuing := w.clusters[c].log, 0
	for other := range w.clusters {
		theirs := w.clusters[other].log
		switch {
		case theirs == nil:
		case other != c && ours.values.overlaps(theirs.values):
			x.fail("values are issued twice: %v by %s and %v by %s", ours.values, clusterNames[c], theirs.values, clusterNames[other])
		case other != c && ours.ticks.overlaps(theirs.ticks):
			x.fail("ticks are leased twice: %v by %s and %v by %s", ours.ticks, clusterNames[c], theirs.ticks, clusterNames[other])
		case theirs.values != span{} && theirs.ticks != span{}:
			issuing++
		}
	}
	if issuing > 1 {
		x.reach(aRestoredClusterIssues)
	}
	if issuing > 2 {
		x.reach(threeClustersIssue)
	}
}

// roleNames has the name of each actor, and last that of the restore, for each cluster.
var roleNames = func() (names [len(clusterNames)][actorsPerCluster + 1]string) {
	for c, cluster := range clusterNames {
		for role, name := range [...]string{"leader", "pruner", "deposed leader", "other deposed leader", "restore"} {
			names[c][role] = fmt.Sprintf("%s's %s", cluster, name)
		}
	}
	return names
}()

func (w *world) name(p place) string {
	if w.clusters[p.cluster].log == nil {
		return roleNames[p.cluster][actorsPerCluster]
	}
	return roleNames[p.cluster][p.role]
}
