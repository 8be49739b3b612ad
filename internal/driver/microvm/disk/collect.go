package disk

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/home"
)

const (
	maxUnused = 7 * 24 * time.Hour
	// keepNewest Systems may stay for maxUnused, and the others for grace.
	keepNewest = 4
	// grace leaves whoever got a System an hour to make keep true of it, however old its mark was.
	grace = markEvery + time.Hour
)

// Collect removes the Systems that have not been used for 7 days, or for 2 hours if 4 others have been since, unless keep
// is true of their Meta. Then it removes the Data that no System needs. It does nothing while a System is being built.
func (s *Systems) Collect(keep func(path string) bool) error {
	building, err := os.OpenFile(s.path(buildLock), os.O_RDWR|os.O_CREATE, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer building.Close()
	if err := unix.Flock(int(building.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil
	} else if err != nil {
		return &fs.PathError{Op: "lock", Path: building.Name(), Err: err}
	}
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	needed, err := s.collectSystems(entries, keep)
	if err != nil {
		return err
	}
	for _, e := range entries {
		name := s.path(e.Name())
		stem := strings.TrimSuffix(strings.TrimSuffix(name, dataSuffix), indexSuffix)
		switch {
		case !strings.HasPrefix(e.Name(), version):
		case e.Name() == unfinished:
			err = errors.Join(err, removeAll(name))
		case strings.HasSuffix(name, keySuffix):
			if target, _ := os.Readlink(name); !fstree.Exists(s.path(target)) {
				err = errors.Join(err, removeAll(name))
			}
		case stem != name && !needed[stem+dataSuffix] && idle(stem+indexSuffix) > grace: // a build that was cut short may yet go on
			err = errors.Join(err, removeAll(stem+indexSuffix, stem+dataSuffix))
		}
	}
	return err
}

// collectSystems returns the Data of those that remain.
func (s *Systems) collectSystems(entries []fs.DirEntry, keep func(path string) bool) (map[string]bool, error) {
	type aged struct {
		System
		idle time.Duration
	}
	var systems []aged
	for _, e := range entries {
		if system, ok := s.named(e.Name()); ok {
			systems = append(systems, aged{system, idle(system.Meta)})
		}
	}
	slices.SortFunc(systems, func(a, b aged) int { return cmp.Compare(a.idle, b.idle) })
	needed := map[string]bool{}
	for i, system := range systems {
		limit := grace
		if i < keepNewest {
			limit = maxUnused
		}
		if system.idle > limit && !keep(system.Meta) {
			if err := s.removeIdle(system.Meta, limit); err != nil {
				return nil, err
			}
		}
		needed[system.Data] = needed[system.Data] || fstree.Exists(system.Meta)
	}
	return needed, nil
}

// removeIdle removes an image unless a Get has just marked it.
func (s *Systems) removeIdle(meta string, limit time.Duration) error {
	lock, err := home.Lock(context.Background(), s.path(useLock))
	if err != nil {
		return err
	}
	defer lock.Close()
	if idle(meta) <= limit {
		return nil
	}
	return removeAll(meta)
}

// idle returns the time since a file was written or marked, which is very long if it is missing.
func idle(name string) time.Duration {
	info, err := os.Stat(name)
	if err != nil {
		return time.Since(time.Time{})
	}
	return time.Since(info.ModTime())
}
