package operate_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/operate"
)

func smallBackup(t *testing.T) []byte {
	state, err := fsm.New(filepath.Join(t.TempDir(), "state.db"), func(err error) { t.Error(err) })
	must.Succeed(t, err)
	defer state.Close()
	entry := fsm.Entry{Commands: []fsm.Command{&fsm.Open{}, &fsm.Create{Definition: ids.DefineCounter("orders")}}}
	state.Apply(&raft.Log{Index: 1, Term: 1, Data: entry.Encode()})
	var backup bytes.Buffer
	must.Succeed(t, state.WriteBackup(&backup, fsm.Backup{Cluster: "c"}))
	return backup.Bytes()
}

func TestAStreamedBackupIsCompleteOrFails(t *testing.T) {
	whole := smallBackup(t)
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	save := func(out io.Writer, data []byte, end error) error {
		_, err := operate.ToStream(out, nil)(t.Context(), func(w io.Writer) error {
			_, err := w.Write(data)
			return errors.Join(err, end)
		})
		return err
	}

	var out bytes.Buffer
	must.Succeed(t, save(&out, whole, nil))
	if _, sequences, err := operate.InspectBackupFrom(&out, "it", time.Now()); err != nil || len(sequences) != 1 {
		t.Errorf("it holds %v, %v", sequences, err)
	}

	// Another node may be asked only while nothing has been written.
	lost := ids.ErrUnavailable.Errorf("the node is gone")
	if err := save(io.Discard, nil, lost); !errors.Is(err, ids.ErrUnavailable) {
		t.Errorf("with nothing written: %v", err)
	}
	for _, end := range []error{lost, nil} {
		if err := save(io.Discard, whole[:len(whole)-1], end); err == nil || errors.Is(err, ids.ErrUnavailable) || !strings.Contains(err.Error(), "incomplete") {
			t.Errorf("cut short by %v: %v", end, err)
		}
	}

	r, closed := io.Pipe()
	r.CloseWithError(os.ErrClosed)
	if err := save(closed, whole, nil); !errors.Is(err, os.ErrClosed) {
		t.Errorf("to a closed pipe: %v", err)
	}
}
