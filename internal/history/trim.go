package history

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Trim deletes what is too old, or over a budget.
func (s *Store) Trim() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	projects, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, p := range projects {
		if p.IsDir() {
			err = errors.Join(err, s.trimLocked(p.Name()))
		}
	}
	return err
}

func (s *Store) trimLocked(project string) error {
	top := filepath.Join(s.dir, project)
	var files []file
	var dirs []string
	err := fs.WalkDir(os.DirFS(top), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() {
			dirs = append(dirs, name)
			return nil
		}
		info, err := entry.Info()
		if err == nil {
			files = append(files, file{name, info.Size(), info.ModTime()})
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	slices.SortFunc(files, newestFirst)
	used, total := make(map[string]int64), int64(0)
	for _, f := range files {
		hash, _, _ := strings.Cut(f.name, "/")
		charge := max(f.size, leastCharge)
		if used[hash] += charge; used[hash] > s.bounds.history || total+charge > s.bounds.project || time.Since(f.changed) > s.bounds.age {
			err = errors.Join(err, os.Remove(filepath.Join(top, f.name)))
		} else {
			total += charge
		}
	}
	for _, dir := range slices.Backward(dirs) {
		_ = os.Remove(filepath.Join(top, dir)) // only an empty one goes
	}
	return err
}
