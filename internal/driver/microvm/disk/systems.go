// Package disk makes the disks of a virtual machine: a read-only one of the host's system directories, and a blank one to write on.
//
// A directory of Systems holds these, each with the version of the format at the start of its name:
//
//	GENERATION.data            the contents of files, each from the start of a block; it only grows
//	GENERATION.index           which of the host's files lies where in it
//	GENERATION-SIZE-HASH.meta  an EROFS image that needs the first SIZE bytes of it; its time is that of its last use
//	HASH.key                   a link to the image that a request led to
//
// Each reaches the disk before anything that refers to it is written. buildLock is taken before useLock.
package disk

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// version begins the name of every file. It changes with their formats, and with the rules for what goes in.
	version = "v1."

	dataSuffix  = ".data"
	indexSuffix = ".index"
	metaSuffix  = ".meta"
	keySuffix   = ".key"
	// unfinished is an image that is being written.
	unfinished = version + "unfinished"

	// buildLock is held to add or remove files.
	buildLock = "build.lock"
	// useLock is held to mark a System as used, or to remove it as unused. Unlike the other, it is never held for long.
	useLock = "use.lock"

	markEvery = time.Hour
)

// System is a read-only EROFS file system on two devices. Both files have mode 0644.
type System struct {
	// ID is the same for two Systems only if their bytes are. It can be part of a file's name.
	ID string
	// Meta has the inodes and directories, and is what Linux mounts. Data has the contents of files, and is its device= option.
	Meta, Data string
	// DataSize is how much of Data it needs, in whole blocks of 4096 bytes. Those never change, but Data may grow.
	DataSize int64
}

// Systems is a cache of them. Any number of goroutines and processes of one user may share a directory.
type Systems struct {
	dir string
	// batch is how many bytes are copied between two records of progress.
	batch int64
	// free returns the bytes that are left on the disk.
	free func(dir string) (int64, error)
	// walked, if set, is called between a walk and its copying.
	walked func()
}

// NewSystems returns the cache in dir, which is made, private, when it is first needed.
func NewSystems(dir string) *Systems { return &Systems{dir: dir, batch: 256 << 20, free: freeSpace} }

// Get returns a System that has each mount at its target, the later over the earlier, and in which the hidden directories
// are empty. It has only what a sandbox could read on the host, and all of that belongs to root.
//
// The host is read again only for another fingerprint, or if the source of a mount has itself changed. If it then turns out
// to be as it was, so is the System.
//
// Whoever reads Data as a device also finds what other Systems show or once showed, but nothing that was copied from
// a path which is now hidden or unreadable.
func (s *Systems) Get(ctx context.Context, mounts []sandbox.Mount, hidden []string, fingerprint string) (System, error) {
	for _, m := range mounts {
		if !isBelowRoot(m.Target) {
			return System{}, sandbox.Errorf(sandbox.Invalid, "a system disk cannot show %s at %q; give a clean, absolute path other than /", m.Source, m.Target)
		}
	}
	for _, dir := range hidden {
		if !isBelowRoot(dir) {
			return System{}, sandbox.Errorf(sandbox.Invalid, "a system disk cannot hide %q; give a clean, absolute path other than /", dir)
		}
	}
	key := s.path(keyOf(mounts, hidden, fingerprint))
	if system, ok := s.cached(ctx, key); ok {
		return system, nil
	}
	system, err := s.getLocking(ctx, key, mounts, hidden)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return System{}, sandbox.Errorf(sandbox.NoSpace, "the disk filled up while the host's system was copied to %s; free some space, and the copy will go on from there", s.dir)
	} else if err != nil {
		return System{}, fmt.Errorf("make a disk of the host's system: %w", err)
	}
	return system, nil
}

func (s *Systems) getLocking(ctx context.Context, key string, mounts []sandbox.Mount, hidden []string) (System, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return System{}, err
	}
	lock, err := home.Lock(ctx, s.path(buildLock))
	if err != nil {
		return System{}, err
	}
	defer lock.Close()
	if system, ok := s.cached(ctx, key); ok {
		return system, nil
	}
	system, err := s.build(ctx, mounts, hidden)
	if err != nil {
		return System{}, err
	}
	if err := removeAll(key); err != nil {
		return System{}, err
	}
	return system, os.Symlink(filepath.Base(system.Meta), key)
}

func isBelowRoot(name string) bool {
	return path.IsAbs(name) && path.Clean(name) == name && name != "/"
}

func keyOf(mounts []sandbox.Mount, hidden []string, fingerprint string) string {
	text := fmt.Appendf(nil, "%d %d %q %q", os.Geteuid(), os.Getegid(), fingerprint, hidden)
	for _, m := range mounts {
		var st unix.Stat_t
		_ = unix.Stat(m.Source, &st) // one that is missing is left out
		text = fmt.Appendf(text, " %q %q %v", m.Source, m.Target, identityOf(&st))
	}
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%s%x%s", version, sum[:16], keySuffix)
}

// cached returns the System that key leads to, if it is whole, and marks its use.
func (s *Systems) cached(ctx context.Context, key string) (System, bool) {
	name, _ := os.Readlink(key) // an empty name is no System's
	system, ok := s.named(name)
	if !ok {
		return System{}, false
	}
	meta, metaErr := os.Stat(system.Meta)
	data, dataErr := os.Stat(system.Data)
	if metaErr != nil || dataErr != nil || data.Size() < system.DataSize {
		return System{}, false
	}
	return system, time.Since(meta.ModTime()).Abs() < markEvery || s.mark(ctx, system) == nil
}

func (s *Systems) mark(ctx context.Context, system System) error {
	lock, err := home.Lock(ctx, s.path(useLock))
	if err != nil {
		return err
	}
	defer lock.Close()
	return os.Chtimes(system.Meta, time.Time{}, time.Now())
}

// named returns the System whose Meta has that name, if it is such a name.
func (s *Systems) named(name string) (System, bool) {
	id, isMeta := strings.CutSuffix(name, metaSuffix)
	parts := strings.Split(id, "-")
	if !isMeta || !strings.HasPrefix(id, version) || len(parts) != 3 {
		return System{}, false
	}
	size, err := strconv.ParseInt(parts[1], 10, 64)
	return System{ID: id, Meta: s.path(name), Data: s.path(parts[0] + dataSuffix), DataSize: size}, err == nil
}

func (s *Systems) path(name string) string { return filepath.Join(s.dir, name) }

// removeAll removes files in order, and stops at one that stays.
func removeAll(names ...string) error {
	for _, name := range names {
		if err := os.Remove(name); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}
