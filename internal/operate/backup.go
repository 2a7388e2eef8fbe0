package operate

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/cluster"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// transferTimeout is the timeout of a backup or restore whose client.Config has none.
	transferTimeout = 30 * time.Second
	// firstIdleTimeout is how long a node may send nothing before the next node is asked.
	// It doubles with each round over the endpoints, in case the nodes are only slow.
	firstIdleTimeout = 2 * time.Second
	roundPause       = 100 * time.Millisecond
)

// BackupTarget takes the backup that fill writes, and checks it. It may be called again after
// an error that matches [ids.ErrUnavailable].
type BackupTarget func(ctx context.Context, fill func(io.Writer) error) (fsm.Backup, error)

// ToFile returns a target that replaces the file at path, but only by a complete, checked
// backup. If progress is not nil, it is called with the number of bytes written so far.
func ToFile(path string, progress func(bytes int64)) BackupTarget {
	return func(ctx context.Context, fill func(io.Writer) error) (fsm.Backup, error) {
		return writeBackup(ctx, path, progress, fill)
	}
}

// ToStream returns a target that checks the backup as it passes to out, and so needs no
// disk. After an error, out may have got the first part of one.
func ToStream(out io.Writer, progress func(bytes int64)) BackupTarget {
	return func(ctx context.Context, fill func(io.Writer) error) (fsm.Backup, error) {
		counted := &countingWriter{ctx: ctx, out: out, progress: progress}
		r, w := io.Pipe()
		filled := make(chan error, 1)
		go func() {
			err := fill(w)
			filled <- err
			w.CloseWithError(err)
		}()
		backup, err := fsm.ReadBackup(bufio.NewReader(io.TeeReader(r, counted)), func(fsm.Sequence) {})
		r.CloseWithError(err)
		switch err = cmp.Or(<-filled, err); {
		case err == nil:
			return backup, nil
		case counted.written == 0:
			return fsm.Backup{}, err
		}
		// The cause is not wrapped, since another node's backup cannot follow these bytes.
		return fsm.Backup{}, fmt.Errorf("the backup is incomplete, so discard the %d bytes that were written: %s", counted.written, err.Error())
	}
}

// countingWriter writes to out until ctx ends, and reports its progress.
type countingWriter struct {
	ctx      context.Context
	out      io.Writer
	progress func(bytes int64)
	written  int64
}

func (c *countingWriter) Write(data []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := c.out.Write(data)
	if c.written += int64(n); c.progress != nil {
		c.progress(c.written)
	}
	return n, err
}

// SaveBackup is [SaveBackupTo] a file.
func SaveBackup(ctx context.Context, cfg client.Config, path string, progress func(bytes int64)) (fsm.Backup, error) {
	return SaveBackupTo(ctx, cfg, ToFile(path, progress))
}

// SaveBackupTo gives target a backup of the running cluster. cfg.Timeout bounds the search
// for a node that answers, but not a transfer that is making progress.
func SaveBackupTo(ctx context.Context, cfg client.Config, target BackupTarget) (fsm.Backup, error) {
	if len(cfg.Endpoints) == 0 {
		return fsm.Backup{}, ids.ErrInvalid.Errorf("no endpoints: list a node")
	}
	timeout := cmp.Or(cfg.Timeout, transferTimeout)
	deadline := time.Now().Add(timeout)
	for idleTimeout := min(firstIdleTimeout, timeout); ; idleTimeout = min(2*idleTimeout, time.Until(deadline)) {
		var errs []error
		for _, endpoint := range cfg.Endpoints {
			backup, err := target(ctx, func(out io.Writer) error {
				return download(ctx, cfg, endpoint, idleTimeout, out)
			})
			if !errors.Is(err, ids.ErrUnavailable) || ctx.Err() != nil {
				return backup, err
			}
			errs = append(errs, fmt.Errorf("%s: %w", endpoint, err))
		}
		if time.Until(deadline) < 2*roundPause {
			return fsm.Backup{}, fmt.Errorf("no node gave a backup; if the quorum is lost for good, stop a survivor and save from its directory with --data:\n%w",
				errors.Join(errs...))
		}
		select {
		case <-time.After(roundPause):
		case <-ctx.Done():
			return fsm.Backup{}, ctx.Err()
		}
	}
}

// SaveStoppedBackupTo is [SaveBackupTo] from the data directory of a stopped node.
func SaveStoppedBackupTo(ctx context.Context, dataDir string, target BackupTarget) (fsm.Backup, error) {
	return target(ctx, func(out io.Writer) error { return cluster.BackUpStopped(dataDir, out) })
}

// download copies a backup from the node at endpoint to out. It gives up if the node
// sends nothing for idleTimeout.
func download(ctx context.Context, cfg client.Config, endpoint string, idleTimeout time.Duration, out io.Writer) error {
	n, err := dial(cfg, endpoint)
	if err != nil {
		return err
	}
	defer n.close()
	w := newIdleWatchdog(ctx, idleTimeout)
	defer w.stop()
	stream, err := n.admin.Backup(w.ctx, new(idraftv1.BackupRequest))
	if err != nil {
		return w.cause(err)
	}
	return receiveData(w, stream.Recv, out)
}

// ReadBackup checks all of the backup at path, as [fsm.ReadBackup] does. If it fails,
// the caller must discard the sequences that it passed to visit.
func ReadBackup(path string, visit func(fsm.Sequence)) (fsm.Backup, error) {
	file, err := os.Open(path)
	if err != nil {
		return fsm.Backup{}, err
	}
	defer file.Close()
	return readBackup(file, visit)
}

func readBackup(file *os.File, visit func(fsm.Sequence)) (fsm.Backup, error) {
	return readNamedBackup(file, file.Name(), visit)
}

func readNamedBackup(in io.Reader, name string, visit func(fsm.Sequence)) (fsm.Backup, error) {
	backup, err := fsm.ReadBackup(bufio.NewReader(in), visit)
	if err != nil {
		return fsm.Backup{}, fmt.Errorf("%s is not a usable backup: %w", name, err)
	}
	return backup, nil
}

// writeBackup has fill write a backup to a temporary file. It checks and syncs that
// file, and only then renames it to path.
func writeBackup(ctx context.Context, path string, progress func(int64), fill func(io.Writer) error) (fsm.Backup, error) {
	// The rename below would replace a device or a symbolic link, not write through it.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fsm.Backup{}, fmt.Errorf("%s is not a regular file: name a file for the backup", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return fsm.Backup{}, fmt.Errorf("cannot write %s: %w", path, err)
	}
	defer dir.Close()
	file, err := os.CreateTemp(dir.Name(), ".idraft-backup-*") // mode 0600
	if err != nil {
		return fsm.Backup{}, fmt.Errorf("cannot write %s: %w", path, err)
	}
	backup, err := fillAndCheck(ctx, file, progress, fill)
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return fsm.Backup{}, errors.Join(err, os.Remove(file.Name()))
	}
	return backup, dir.Sync()
}

func fillAndCheck(ctx context.Context, file *os.File, progress func(int64), fill func(io.Writer) error) (fsm.Backup, error) {
	counted := &countingWriter{ctx: ctx, out: file, progress: progress}
	if err := fill(counted); err != nil {
		return fsm.Backup{}, err
	}
	backup, err := fsm.ReadBackup(bufio.NewReader(io.NewSectionReader(file, 0, counted.written)), func(fsm.Sequence) {})
	if err != nil {
		return fsm.Backup{}, fmt.Errorf("the backup failed its check and was not kept: %w", err)
	}
	return backup, file.Sync()
}
