package check

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Bounds on a survey, whose directories a hostile file may name.
const (
	maxEntries = 5000
	maxSources = 64
)

// Survey fills in Files for the mounts that it lacks. It reads names only,
// nearest the top first, and follows no link.
func (s *Setup) Survey() {
	if s.Remote {
		return
	} else if s.Files == nil {
		s.Files = make(map[string][]string)
	}
	if resolved, err := filepath.EvalSymlinks(s.Home); err == nil && s.Home != "" {
		s.Home = resolved // as the sources are
	}
	for _, m := range s.mounts() {
		source := m.Mount.Source
		if _, known := s.Files[source]; !known && len(s.Files) < maxSources && filepath.IsAbs(source) && !s.isHome(source) {
			s.Files[source] = listFiles(source)
		}
	}
}

// listFiles skips what cannot be read, and the packages of others, whose keys are for tests.
func listFiles(top string) (files []string) {
	if info, err := os.Stat(top); err != nil || !info.IsDir() { // opening a pipe would wait
		return nil
	}
	for queue, left := []string{"."}, maxEntries; len(queue) > 0 && left > 0; queue = queue[1:] {
		dir, err := os.Open(filepath.Join(top, queue[0]))
		if err != nil {
			continue
		}
		entries, _ := dir.ReadDir(left)
		dir.Close()
		left -= len(entries)
		slices.SortFunc(entries, func(a, b os.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
		for _, e := range entries {
			if name := path.Join(queue[0], e.Name()); !e.IsDir() {
				files = append(files, name)
			} else if !slices.Contains([]string{".git", "node_modules", "site-packages", "testdata"}, e.Name()) {
				queue = append(queue, name)
			}
		}
	}
	return files
}
