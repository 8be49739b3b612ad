package layer

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// deletions applies a list of the names to delete from the latest directory, or of those to keep.
func (in *importer) deletions(keep bool) error {
	data, err := in.r.all(maxListBytes)
	if err != nil || in.latest == "" {
		return cmp.Or(err, errDamaged)
	}
	listed := strings.Split(string(data), "\x00")
	slices.Sort(listed)
	dir, err := in.reach(in.latest)
	if errors.Is(err, errNoPlace) {
		return nil // so none of them is here
	} else if err != nil {
		return err
	}
	var before time.Time
	if keep && !in.spec.Image {
		before = in.about.Started
	}
	names, err := list(dir, in.buffer)
	for _, name := range names {
		p := place{dir, name, path.Join(in.latest, name)}
		if _, found := slices.BinarySearch(listed, name); found == keep || err != nil {
			continue
		} else if in.holds(p.path) {
			if _, err = in.remove(p, before, 0); err != nil {
				err = fmt.Errorf("delete %s: %w", p.path, err)
			}
		} else if st, err := lstat(dir, name); err == nil && !in.spec.Overlay && isOlder(&st, before) {
			in.leftOut++
		}
	}
	return err
}

func isOlder(st *status, before time.Time) bool {
	return before.IsZero() || toTime(st.Ctime).Before(before)
}

// remove deletes a tree, but for mounts and, unless before is zero, what has changed since then.
func (in *importer) remove(p place, before time.Time, depth int) (gone bool, _ error) {
	st, err := lstat(p.dir, p.name)
	if err != nil || !in.holds(p.path) || in.isMount(p.path, &st, &in.root) || depth > maxDepth {
		return false, err
	}
	flags, gone := 0, isOlder(&st, before)
	if st.kind() == unix.S_IFDIR {
		fd, err := open(p.dir, p.name, unix.O_DIRECTORY, 0)
		if errors.Is(err, unix.EACCES) { // the host closes it to every sandbox
			return false, nil
		} else if err != nil {
			return false, err
		}
		defer unix.Close(fd)
		names, err := list(fd, in.buffer)
		flags, gone = unix.AT_REMOVEDIR, gone || len(names) > 0
		for _, name := range names {
			if err == nil {
				var also bool
				also, err = in.remove(place{fd, name, path.Join(p.path, name)}, before, depth+1)
				gone = gone && also
			}
		}
		if err != nil {
			return false, err
		}
	}
	if !gone {
		return false, nil
	}
	if err = again(func() error { return unix.Unlinkat(p.dir, p.name, flags) }); errors.Is(err, unix.EBUSY) { // a file is mounted there
		return false, nil
	}
	return err == nil, err
}
