package rig

import (
	"errors"
	"os"
)

// disk is a mounted ext4 image. Neither image nor mount has a name in any file
// tree, so both vanish when the last process that holds them ends.
type disk struct{ image, root *os.File }

// DisksAvailable tries all that a power cut takes, in dir, and says why it
// cannot be done.
func DisksAvailable(dir string) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	d, err := newDisk(dir)
	if err != nil {
		return err
	}
	survivor, err := d.crash(dir)
	if err == nil {
		err = errors.Join(survivor.root.Close(), survivor.image.Close())
	}
	return errors.Join(err, d.root.Close(), d.image.Close())
}
