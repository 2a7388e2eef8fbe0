package operate

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"time"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
)

// restorePlan is a backup that is whole, with skips that fit it.
type restorePlan struct {
	file  *os.File
	skips Skips
	time  time.Time
	// id becomes part of the cluster's identity, so that only the same backup
	// with the same skips can resume an attempt.
	id     string
	result Restored
}

func planRestore(file *os.File, skips Skips) (*restorePlan, error) {
	plan := &restorePlan{file: file, skips: skips, time: time.Now()}
	unknown := make(map[string]bool)
	for _, name := range skips.names() {
		unknown[name] = true
	}
	digest := sha256.New()
	var unfit error
	backup, err := readBackup(file, func(s fsm.Sequence) {
		delete(unknown, s.Name)
		skip, err := skips.of(&s)
		unfit = cmp.Or(unfit, err)
		fmt.Fprintln(digest, skip)
		plan.note(&s, skip)
	})
	if err != nil {
		return nil, err
	}
	for _, name := range skips.names() {
		if unknown[name] {
			return nil, ids.ErrNotFound.Errorf("the backup has no sequence %q: `idraft snapshot inspect` lists those that it has", name)
		}
	}
	if unfit != nil {
		return nil, unfit
	}
	fmt.Fprintln(digest, backup.Digest)
	plan.id, plan.result.Backup = hex.EncodeToString(digest.Sum(nil)), backup
	return plan, nil
}

// note records what the operator must be told of s.
func (p *restorePlan) note(s *fsm.Sequence, skip ids.Position) {
	if s.Deleted() {
		return
	}
	r := &p.result
	r.Sequences++
	if s.Kind == ids.Snowflake {
		if floor := s.LeaseFloor(p.time); floor.After(r.LeasesWaitUntil) {
			r.LeasesWaitUntil = floor
		}
	}
	if s.Mode == ids.Gapless {
		r.Gapless++
		if _, exact := p.skips.Next[s.Name]; !exact && skip > 0 {
			r.Gapped++
		}
	}
	if s.Kind.Counts() && s.Mark < s.Capacity() && skip >= s.Capacity()-s.Mark {
		r.Exhausted = append(r.Exhausted, s.Name)
	}
}

func (p *restorePlan) recovery() fsm.Recovery {
	return fsm.Recovery{Time: p.time, Skip: func(s fsm.Sequence) ids.Position {
		skip, _ := p.skips.of(&s) // planRestore has seen them all
		return skip
	}}
}
