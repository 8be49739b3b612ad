package sandbox

import (
	"io/fs"
	"path"
	"strings"
)

// LauncherDir is the one entry of a search path that is inside the sandbox, for set-up commands to fill.
const LauncherDir = "/home/user/.paddock/bin"

// Bounds on a history.
const (
	maxHistoryKey   = 256
	maxHistoryPaths = 32
	maxHistoryDepth = 8
)

// History names files of the home that pass from one sandbox to the next of its project with the same key.
type History struct {
	Key string `json:"key"`
	// Paths are globs from the home, in which * stays within one name.
	Paths []string `json:"paths"`
}

func (h *History) validate() error {
	switch {
	case h == nil:
		return nil
	case h.Key == "" || len(h.Key) > maxHistoryKey:
		return Invalid.At("history", "a history needs a key of 1 to %d bytes, such as the name of a repository", maxHistoryKey)
	case len(h.Paths) == 0 || len(h.Paths) > maxHistoryPaths:
		return Invalid.At("history", "a history needs 1 to %d paths, such as .bash_history", maxHistoryPaths)
	}
	for _, glob := range h.Paths {
		names := strings.Split(glob, "/")
		valid := fs.ValidPath(glob) && glob != "." && len(glob) <= maxPatternBytes && len(names) <= maxHistoryDepth && !strings.Contains(glob, "**") && !strings.ContainsRune(glob, 0)
		for _, name := range names {
			_, err := path.Match(name, "")
			valid = valid && err == nil
		}
		if !valid {
			return Invalid.At("history", "the history path %.80q is not valid; give a glob of files from the home, with one * for each level and up to %d levels, such as .tool/sessions/*/*.jsonl", glob, maxHistoryDepth)
		}
	}
	return nil
}
