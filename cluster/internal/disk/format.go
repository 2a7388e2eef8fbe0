package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

const (
	formatVersion = 1
	formatLine    = "idraft data directory, format %d\n"
)

// checkFormat reports whether the directory has been set up, and refuses one
// that a later release has written.
func (d *Dir) checkFormat() (bool, error) {
	line, err := os.ReadFile(d.file(formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	var version int
	if _, err := fmt.Sscanf(string(line), formatLine, &version); err != nil || version < 1 {
		return false, d.damaged(fmt.Errorf("the file %q is unreadable", formatFile))
	}
	if version > formatVersion {
		return false, fmt.Errorf("data directory %s has format %d and this release reads up to %d: run the release that wrote it, or a newer one",
			d.path, version, formatVersion)
	}
	return true, nil
}

func (d *Dir) writeFormat() error {
	const scratch = formatFile + ".new"
	file, err := os.OpenFile(d.file(scratch), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, formatLine, formatVersion)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return d.rename(scratch, formatFile)
}
