package main

import (
	"math"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
)

func newSnapshotInspect(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect FILE",
		Short: "Check a backup and show what it holds",
		Long: `Check a backup whole and show what it holds. It needs no cluster.

The suggested skip of a sequence is for a restore now. It comes from the age of
the backup and the demand recorded in it, and knows nothing of later growth. For
a unique sequence it also leaves room for the IDs that clients have buffered.`,
		Example: "  idraft snapshot inspect idraft.backup",
		Args:    arguments("FILE"),
	}
	o := addOutput(p, cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		content, err := inspectBackup(args[0], time.Now())
		if err != nil {
			return err
		}
		return o.print(content, func(t table) {
			content.rows(t)
			t.row()
			t.row("NAME", "KIND", "MARK", "NEXT", "SUGGESTED SKIP")
			for _, s := range content.Sequences {
				s.row(t)
			}
		})
	}
	return cmd
}

type backupContent struct {
	backupView
	Sequences []savedSequence `json:"sequences"`
}

// savedSequence is a sequence in a backup.
type savedSequence struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	Mode    string `json:"mode"`
	Deleted bool   `json:"deleted"`
	Mark    uint64 `json:"mark,string"`
	// Next is set for a counter that is not exhausted.
	Next string `json:"next,omitempty"`
	Skip int64  `json:"suggested_skip,string"`

	counts bool
	left   ids.Position
}

func inspectBackup(path string, now time.Time) (backupContent, error) {
	var sequences []fsm.Sequence
	backup, err := operate.ReadBackup(path, func(s fsm.Sequence) { sequences = append(sequences, s) })
	if err != nil {
		return backupContent{}, err
	}
	content := backupContent{newBackupView(backup), make([]savedSequence, 0, len(sequences))}
	for _, s := range sequences {
		saved := savedSequence{Name: s.Name, Kind: s.Kind.String(), Mode: s.Mode.String(), Deleted: s.Deleted(), counts: s.Kind.Counts()}
		if saved.counts {
			saved.Mark, saved.left = uint64(s.Mark), s.Capacity()-s.Mark
			saved.Skip = int64(min(s.SuggestSkip(backup.Time, now), math.MaxInt64))
		}
		if s.Kind == ids.Counter && saved.left > 0 {
			saved.Next = strconv.FormatInt(s.Value(s.Mark), 10)
		}
		content.Sequences = append(content.Sequences, saved)
	}
	return content, nil
}

func (s savedSequence) row(t table) {
	kind := s.Kind
	if s.counts {
		kind = s.Mode + " " + kind
	}
	if s.Deleted {
		kind += ", deleted"
	}
	switch {
	case !s.counts:
		t.row(s.Name, kind, "-", "-", "-")
	case s.Next == "":
		t.row(s.Name, kind, s.Mark, "-", s.Skip)
	default:
		t.row(s.Name, kind, s.Mark, s.Next, s.Skip)
	}
}
