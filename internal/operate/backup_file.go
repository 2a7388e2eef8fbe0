package operate

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/idraft/idraft/fsm"
)

// ReadBackup checks the backup at path whole, as [fsm.ReadBackup] does. What
// visit saw counts only if there is no error.
func ReadBackup(path string, visit func(fsm.Sequence)) (fsm.Backup, error) {
	file, err := os.Open(path)
	if err != nil {
		return fsm.Backup{}, err
	}
	defer file.Close()
	return readBackup(file, visit)
}

func readBackup(file *os.File, visit func(fsm.Sequence)) (fsm.Backup, error) {
	backup, err := fsm.ReadBackup(bufio.NewReader(file), visit)
	if err != nil {
		return fsm.Backup{}, fmt.Errorf("%s is not a usable backup: %w", file.Name(), err)
	}
	return backup, nil
}

// writeBackup puts what fill writes at path, once it is checked and on disk.
func writeBackup(ctx context.Context, path string, progress func(int64), fill func(io.Writer) error) (fsm.Backup, error) {
	// The rename would put the backup in the place of a device or a link.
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
	var written int64
	err := fill(writerFunc(func(data []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := file.Write(data)
		if written += int64(n); progress != nil {
			progress(written)
		}
		return n, err
	}))
	if err != nil {
		return fsm.Backup{}, err
	}
	backup, err := fsm.ReadBackup(bufio.NewReader(io.NewSectionReader(file, 0, written)), func(fsm.Sequence) {})
	if err != nil {
		return fsm.Backup{}, fmt.Errorf("the backup failed its check and was not kept: %w", err)
	}
	return backup, file.Sync()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }
