package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// transferTimeout stands in for a client.Config that sets none.
	transferTimeout = 30 * time.Second
	// firstSilence is how long a node may say nothing before the next is asked.
	// It doubles with each round, in case they are merely slow.
	firstSilence = 2 * time.Second
	roundPause   = 100 * time.Millisecond
)

// SaveBackup writes a backup of the running cluster to path, which it replaces
// only with a whole one. cfg.Timeout bounds the search for a node, and not a
// transfer that makes progress. progress, if set, is told the bytes so far.
func SaveBackup(ctx context.Context, cfg client.Config, path string, progress func(bytes int64)) (fsm.Backup, error) {
	if len(cfg.Endpoints) == 0 {
		return fsm.Backup{}, ids.ErrInvalid.Errorf("no endpoints: list a node")
	}
	timeout := cmp.Or(cfg.Timeout, transferTimeout)
	deadline := time.Now().Add(timeout)
	for silence := min(firstSilence, timeout); ; silence = min(2*silence, time.Until(deadline)) {
		var troubles []error
		for _, endpoint := range cfg.Endpoints {
			backup, err := writeBackup(ctx, path, progress, func(out io.Writer) error {
				return download(ctx, cfg, endpoint, silence, out)
			})
			if !errors.Is(err, ids.ErrUnavailable) || ctx.Err() != nil {
				return backup, err
			}
			troubles = append(troubles, fmt.Errorf("%s: %w", endpoint, err))
		}
		if time.Until(deadline) < 2*roundPause {
			return fsm.Backup{}, fmt.Errorf("no node gave a backup; if the quorum is lost for good, stop a survivor and save from its directory with --data:\n%w",
				errors.Join(troubles...))
		}
		select {
		case <-time.After(roundPause):
		case <-ctx.Done():
			return fsm.Backup{}, ctx.Err()
		}
	}
}

// SaveStoppedBackup is [SaveBackup] from the data directory of a stopped node.
func SaveStoppedBackup(ctx context.Context, dataDir, path string, progress func(bytes int64)) (fsm.Backup, error) {
	return writeBackup(ctx, path, progress, func(out io.Writer) error { return cluster.BackUpStopped(dataDir, out) })
}

func download(ctx context.Context, cfg client.Config, endpoint string, silence time.Duration, out io.Writer) error {
	cfg.Endpoints, cfg.PinEndpoints = []string{endpoint}, true
	c, err := client.New(cfg)
	if err != nil {
		return err
	}
	defer c.Close()
	w := watchStream(ctx, silence)
	defer w.stop()
	stream, err := idraftv1.NewAdminServiceClient(c.Conn()).Backup(w.ctx, new(idraftv1.BackupRequest))
	if err != nil {
		return w.explain(err)
	}
	for {
		piece, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return w.explain(err)
		}
		w.timer.Stop() // a slow disk here is no fault of the node
		if _, err := out.Write(piece.GetData()); err != nil {
			return err
		}
		w.extend()
	}
}
