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
		// A copy made while the device is being written could hold a state that no power
		// cut would leave. So copy only while it is idle, and start again if it was written.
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

// writes returns the loop device's counts of writes and discards, and whether no
// request is in flight.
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

// mountNew makes an unlinked image file in dir, has fill write it, and mounts it.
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

// mount returns the root of an ext4 image, in a mount that is attached nowhere.
// It needs Linux 5.8.
func mount(image *os.File) (*os.File, error) {
	device, err := attachLoop(image)
	if err != nil {
		return nil, fmt.Errorf("attach a loop device: %w", err)
	}
	defer device.Close()
	fs, err := unix.Fsopen("ext4", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("mount ext4: %w", err)
	}
	defer unix.Close(fs)
	err = errors.Join(
		unix.FsconfigSetString(fs, "source", device.Name()),
		unix.FsconfigSetString(fs, "commit", "600"), // the journal commits only when asked to
		unix.FsconfigCreate(fs),
	)
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w", device.Name(), err)
	}
	root, err := unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOATIME)
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w", device.Name(), err)
	}
	return os.NewFile(uintptr(root), device.Name()), nil
}

// attachLoop returns a loop device that frees itself after its last use.
func attachLoop(image *os.File) (*os.File, error) {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	config := unix.LoopConfig{Fd: uint32(image.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	for range 100 {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, err
		}
		device, err := os.OpenFile(fmt.Sprintf("/dev/loop%d", number), os.O_RDWR, 0)
		if errors.Is(err, unix.ENXIO) { // it is being freed
			continue
		}
		if err != nil {
			return nil, err
		}
		if err = unix.IoctlLoopConfigure(int(device.Fd()), &config); err == nil {
			return device, nil
		}
		_ = device.Close()
		if !errors.Is(err, unix.EBUSY) { // EBUSY means that another process took it first
			return nil, err
		}
	}
	return nil, errors.New("none stayed free")
}
