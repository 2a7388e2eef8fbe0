package rig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const imageBytes = 512 << 20

func newDisk(dir string) (*disk, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("it needs root, to mount disk images")
	}
	return mountNew(dir, func(image *os.File) error {
		// Lazy initialisation would write to the image in the background.
		mkfs := exec.Command("mkfs.ext4", "-q", "-F", "-b", "4096", "-N", "4096", "-m", "0", "-J", "size=8",
			"-E", "lazy_itable_init=0,lazy_journal_init=0", "/proc/self/fd/3")
		mkfs.ExtraFiles = []*os.File{image}
		if out, err := mkfs.CombinedOutput(); err != nil {
			return fmt.Errorf("mkfs.ext4: %w %s", err, bytes.TrimSpace(out))
		}
		return nil
	})
}

// crash returns what a power cut would leave of d: a copy of the image, without
// what the mounted file system still holds in memory.
func (d *disk) crash(dir string) (*disk, error) {
	return mountNew(dir, func(image *os.File) error {
		// A copy that overlaps a write is a state that no power cut could leave.
		for range 50 {
			before, idle, err := d.writes()
			if err != nil {
				return err
			}
			if idle {
				if err := copySparse(image, d.image); err != nil {
					return err
				}
				if after, idle, err := d.writes(); err != nil || idle && after == before {
					return err
				}
			}
			time.Sleep(20 * time.Millisecond)
		}
		return errors.New("the disk never came to rest")
	})
}

// writes returns the device's counters of changes, and whether no request is in flight.
func (d *disk) writes() (counters string, idle bool, err error) {
	var root unix.Stat_t
	if err := unix.Fstat(int(d.root.Fd()), &root); err != nil {
		return "", false, err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(root.Dev), unix.Minor(root.Dev)))
	if err != nil {
		return "", false, err
	}
	const writes, inFlight, discards = 4, 8, 11
	fields := strings.Fields(string(stat))
	if len(fields) <= discards {
		return "", false, fmt.Errorf("unknown block statistics %q", stat)
	}
	return fields[writes] + " " + fields[discards], fields[inFlight] == "0", nil
}

func copySparse(to, from *os.File) error {
	if err := errors.Join(to.Truncate(0), to.Truncate(imageBytes)); err != nil {
		return err
	}
	for end := int64(0); ; {
		start, err := from.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		}
		if err != nil {
			return err
		}
		if end, err = from.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if _, err := io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start)); err != nil {
			return err
		}
	}
}

// mountNew makes a nameless image in dir, has it filled, and mounts it.
func mountNew(dir string, fill func(image *os.File) error) (*disk, error) {
	image, err := os.CreateTemp(dir, "image-")
	if err != nil {
		return nil, err
	}
	d := &disk{image: image}
	if err = errors.Join(os.Remove(image.Name()), image.Truncate(imageBytes)); err == nil {
		err = fill(image)
	}
	if err == nil {
		d.root, err = mount(image)
	}
	if err != nil {
		return nil, errors.Join(err, image.Close())
	}
	return d, nil
}
