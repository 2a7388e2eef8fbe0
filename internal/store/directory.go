package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// tempPrefix begins the name of a file that is being written. No object's name has it.
	tempPrefix = ".partial-"
	// staleAfter is how long such a file lies unchanged before it counts as left by a crash.
	// To remove one that is still in use only makes its Create fail.
	staleAfter = time.Hour
)

// errNoHardLinks marks a failure of link(2) that no retry can cure.
var errNoHardLinks = errors.New("no hard links")

// directory keeps each object in a file that only its owner can read.
type directory struct {
	path string
	// swept is when stale files were last looked for, in Unix seconds by the storage's clock.
	swept atomic.Int64
}

func (d *directory) Prepare(ctx context.Context) error {
	return d.call(ctx, func() error { return makeDirectory(d.path) })
}

// makeDirectory makes a directory and its missing parents durably. One that exists keeps its mode.
func makeDirectory(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		return &fs.PathError{Op: "mkdir", Path: path, Err: syscall.ENOTDIR}
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeDirectory(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDirectory(os.Open(parent))
}

// Create writes a temporary file and links it to the name. Unlike a rename, a link never replaces
// a file, and unlike an exclusive open it never shows half of one. Both hold on NFS too.
func (d *directory) Create(ctx context.Context, name string, content *io.SectionReader) error {
	if err := checkCall(ctx, name); err != nil {
		return err
	}
	return d.callInside(ctx, func(root *os.Root) error {
		temp := tempPrefix + rand.Text()
		defer root.Remove(temp) //nolint:errcheck // a later sweep removes what is left
		if err := d.write(ctx, root, temp, content); err != nil {
			return err
		}
		// A caller that has given up may have reused the bytes behind content.
		if err := ctx.Err(); err != nil {
			return err
		}
		err := link(root, temp, name)
		if err != nil && !errors.Is(err, ErrExists) {
			return err
		}
		// Also if the name is taken: the caller may go on to rely on that object, and whoever
		// linked it may have died before this step.
		if err := syncDirectory(root.Open(".")); err != nil {
			return err
		}
		return err
	})
}

func (d *directory) write(ctx context.Context, root *os.Root, temp string, content *io.SectionReader) error {
	file, err := root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	// Before writing, since stale files may be what fills the disk.
	if info, err := file.Stat(); err == nil {
		d.sweep(root, info.ModTime())
	}
	if _, err := io.CopyN(file, contextReader{ctx, whole(content)}, content.Size()); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return file.Close()
}

func link(root *os.Root, temp, name string) error {
	err := root.Link(temp, name)
	if err == nil {
		return nil
	}
	// If an NFS server's reply is lost, the repeated request fails on the link that the first made.
	ours, _ := root.Lstat(temp)
	theirs, _ := root.Lstat(name)
	switch {
	case os.SameFile(ours, theirs):
		return nil
	case errors.Is(err, fs.ErrExist):
		return ErrExists
	case errors.Is(err, syscall.EPERM), errors.Is(err, errors.ErrUnsupported):
		return errNoHardLinks
	}
	return err
}

// sweep removes stale temporary files, at most once in staleAfter. What it fails to remove
// costs only space, and is tried again.
func (d *directory) sweep(root *os.Root, now time.Time) {
	if now.Sub(time.Unix(d.swept.Load(), 0)).Abs() < staleAfter {
		return
	}
	d.swept.Store(now.Unix())
	names, _ := readNames(root)
	for _, name := range names {
		if !strings.HasPrefix(name, tempPrefix) {
			continue
		}
		if info, err := root.Lstat(name); err == nil && now.Sub(info.ModTime()) > staleAfter {
			_ = root.Remove(name)
		}
	}
}

// Open has one goroutine open, read and close the file, since each of those may hang.
func (d *directory) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := checkCall(ctx, name); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(d.explain(ended(ctx))) })
	opened := make(chan error, 1)
	err := stuck.start(ctx, d.path, func() {
		file, err := d.openFile(name)
		opened <- err
		if err == nil {
			defer file.Close()
			_, err = io.Copy(writer, file)
			writer.CloseWithError(d.explain(err))
		}
	})
	if err == nil {
		err = d.await(ctx, opened)
	}
	if err != nil {
		cancel()
		return nil, err
	}
	return &cancelReader{contextReader{ctx, reader}, cancel}, nil
}

func (d *directory) openFile(name string) (*os.File, error) {
	root, err := os.OpenRoot(d.path)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotFound
	}
	return file, err
}

// cancelReader ends, when it is closed, the context of the goroutine that feeds it.
type cancelReader struct {
	io.Reader
	cancel context.CancelFunc
}

func (r *cancelReader) Close() error {
	r.cancel()
	return nil
}

func (d *directory) List(ctx context.Context, after string) ([]Object, error) {
	var objects []Object
	err := d.callInside(ctx, func(root *os.Root) error {
		names, err := readNames(root)
		if err != nil {
			return err
		}
		for _, name := range names {
			if name <= after || !validName(name) {
				continue
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			switch info, err := root.Lstat(name); {
			case errors.Is(err, fs.ErrNotExist): // removed meanwhile
			case err != nil:
				return err
			case !info.IsDir():
				objects = append(objects, Object{Name: name, Created: info.ModTime()})
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	sortByName(objects)
	return objects, nil
}

func (d *directory) Remove(ctx context.Context, name string) error {
	if err := checkCall(ctx, name); err != nil {
		return err
	}
	return d.callInside(ctx, func(root *os.Root) error {
		if err := root.Remove(name); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

func readNames(root *os.Root) ([]string, error) {
	dir, err := root.Open(".")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

// syncDirectory takes the results of opening a directory.
func syncDirectory(dir *os.File, err error) error {
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// callInside is call with the directory open. That tells a missing directory from a missing
// object, and makes an NFS client check what it has cached of the directory.
func (d *directory) callInside(ctx context.Context, work func(*os.Root) error) error {
	return d.call(ctx, func() error {
		root, err := os.OpenRoot(d.path)
		if err != nil {
			return err
		}
		defer root.Close()
		return work(root)
	})
}

// call runs work, and waits for it until ctx ends.
func (d *directory) call(ctx context.Context, work func() error) error {
	result := make(chan error, 1)
	if err := stuck.start(ctx, d.path, func() { result <- work() }); err != nil {
		return err
	}
	return d.await(ctx, result)
}

func (d *directory) await(ctx context.Context, result <-chan error) error {
	select {
	case err := <-result:
		return d.explain(err)
	case <-ctx.Done():
		return d.explain(ended(ctx))
	}
}

// explain gives an error its cause and cure. It leaves out the names of temporary files,
// so that a lasting problem always reads the same.
func (d *directory) explain(err error) error {
	var errno syscall.Errno
	if errors.As(err, &errno) {
		err = errno
	}
	switch {
	case err == nil, errors.Is(err, ErrExists), errors.Is(err, ErrNotFound), errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return notAnswering(d.path, err)
	case errors.Is(err, errNoHardLinks):
		return fmt.Errorf("the file system of %s has %w, which keep two writers from creating one record: "+
			"use one that has them, such as ext4, XFS or NFS, or an S3 bucket", d.path, err)
	case errno == syscall.ENOENT:
		return fmt.Errorf("the directory %s does not exist: mount the shared storage at that path on every node, or correct the URL", d.path)
	case errno == syscall.ENOTDIR || strings.HasSuffix(err.Error(), "not a directory"): // os.OpenRoot has no errno for it
		return fmt.Errorf("%s is not a directory: move away the file that is in its place, or correct the URL", d.path)
	case errno == syscall.ENOSPC, errno == syscall.EDQUOT:
		return fmt.Errorf("the file system of %s is full (%w): free or add space, but do not delete the newest records", d.path, err)
	case errno == syscall.EROFS:
		return fmt.Errorf("%s is on a %w: mount it for writing, and under systemd name it in ReadWritePaths", d.path, err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("user %d may not use %s (%w): give it the directory and the files in it, "+
			"and run every node under the same user ID", os.Geteuid(), d.path, err)
	case errno == syscall.ESTALE:
		return fmt.Errorf("the mount of %s is out of date (%w): if that lasts, mount it again", d.path, err)
	}
	return fmt.Errorf("cannot use %s (%w): check its disk or mount, and the kernel's log", d.path, err)
}
