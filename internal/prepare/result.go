package prepare

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Result picks out of a workspace what set-up commands left in it: all but git's own files, and the code that they did not touch.
type Result struct {
	Tracked Tracked
	// Placed is when the code was all in place.
	Placed time.Time
	// AsCarried picks the ignored files that were copied in, and are unchanged.
	AsCarried func(name string) bool

	mu sync.Mutex
	// untouched has the tracked files that were found, and whether each is as it was placed.
	untouched map[string]bool
}

// Skip is for fstree.Copying.
func (r *Result) Skip(name string, st *unix.Stat_t) bool {
	_, tracked := r.Tracked.blobs[name]
	switch {
	case r.Tracked.isGits(name):
		return true
	case !tracked:
		return st.Mode&unix.S_IFMT != unix.S_IFDIR && r.AsCarried(name)
	}
	untouched := st.Ctim.Nano() <= r.Placed.UnixNano()
	r.note(name, untouched)
	return untouched
}

// NoteUntouched is for a file that is as it was placed, and that Skip will not be shown.
func (r *Result) NoteUntouched(name string) {
	if _, tracked := r.Tracked.blobs[name]; tracked {
		r.note(name, true)
	}
}

func (r *Result) note(name string, untouched bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.untouched == nil {
		r.untouched = make(map[string]bool)
	}
	r.untouched[name] = untouched
}

// ChangedGit reports whether the commands changed what they would expect git to remember.
func (r *Result) ChangedGit(files string) bool {
	root, err := os.OpenRoot(files)
	if err != nil {
		return false
	}
	defer root.Close()
	return len(r.Tracked.blobs) > 0 && slices.ContainsFunc([]string{"config", "hooks", "HEAD", "logs"}, func(name string) bool {
		info, err := root.Lstat(".git/" + name)
		return err == nil && info.ModTime().After(r.Placed)
	})
}

func (t Tracked) isGits(name string) bool {
	return name == ".git" || path.Base(name) == ".git" && t.modules[path.Dir(name)] != ""
}

// Finish deletes from a copy the directories that held only code. It returns, by path, the blobs of the tracked files that
// the commands changed or deleted, and whether they deleted any.
func (r *Result) Finish(copied string) (patched map[string]string, deletes bool, _ error) {
	root, err := os.OpenRoot(copied)
	if err != nil {
		return nil, false, err
	}
	defer root.Close()
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(r.Tracked.dirs))) {
		if info, err := root.Lstat(dir); err == nil && info.IsDir() {
			_ = root.Remove(dir) // unless it holds something
		}
	}
	patched = make(map[string]string)
	for name, blob := range r.Tracked.blobs {
		if untouched, found := r.untouched[name]; !untouched {
			patched[name], deletes = blob, deletes || !found
		}
	}
	return patched, deletes, nil
}

// Beneath readies a workspace of fresh code for a copy of a result, and returns what that copy is to skip: whatever the
// code now has, but for the files that were patched.
func (t Tracked) Beneath(files string, patched map[string]string) (skip func(string, *unix.Stat_t) bool, _ error) {
	root, err := os.OpenRoot(files)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for name := range patched {
		if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) { // it may lie in a seed
			return nil, err
		}
	}
	return func(name string, st *unix.Stat_t) bool {
		return t.isGits(name) || t.blobs[name] != "" && patched[name] == "" || t.dirs[name] && st.Mode&unix.S_IFMT != unix.S_IFDIR
	}, nil
}
