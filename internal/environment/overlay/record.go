package overlay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	recordFile    = "baseline.json"
	recordVersion = 1
	// maxFiles bounds those that are looked at for one service.
	maxFiles = 200_000
)

// record is what overlays compare themselves with.
type record struct {
	Version int               `json:"version"`
	Facts   environment.Facts `json:"facts"`
	// Objects has digests by KIND/NAME, and Sources by service.
	Objects map[string]string `json:"objects"`
	Sources map[string]string `json:"sources"`
	// Switched are the Services that lead through the switch.
	Switched []string `json:"switched"`
}

// Keep leaves in a baseline's Dir what its overlays need to know. Call it once the plan serves. For others it does nothing.
func (p Plan) Keep(dir string) error {
	if p.record == nil {
		return nil
	} else if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return fstree.WriteJSON(filepath.Join(dir, recordFile), p.record)
}

func readRecord(dir, baseline string) (record, error) {
	r, err := fstree.ReadJSON[record](filepath.Join(dir, recordFile))
	switch {
	case dir == "" || errors.Is(err, fs.ErrNotExist):
		return r, sandbox.Conflict.At("baseline", "%s has not been deployed as a baseline; run paddock env up on its branch, with baseline set there too", baseline)
	case err != nil:
		return r, fmt.Errorf("read the record of the baseline %s: %w; run paddock env up on its branch", baseline, err)
	case r.Version != recordVersion:
		return r, sandbox.Conflict.At("baseline", "%s was deployed by another version of Paddock; run paddock env up on its branch", baseline)
	}
	return r, nil
}

// sourceDigests has, for each service of a Spec, a digest of the names, modes and contents of the files that its globs match.
func sourceDigests(r environment.Release) (map[string]string, error) {
	digests := make(map[string]string)
	for service, globs := range r.Spec.Services {
		w := walk{files: r.Files}
		for _, glob := range globs {
			w.globs = append(w.globs, path.Clean(glob))
		}
		if err := w.visit("."); err != nil {
			return nil, fmt.Errorf("read the files of the service %s: %w", service, err)
		} else if len(w.found) == 0 { // it would never count as changed
			return nil, sandbox.Invalid.At("services."+service, "no file matches %.200q; write globs that start at the top of the code", globs)
		}
		digests[service] = digest(w.found...)
	}
	return digests, nil
}

type walk struct {
	files *buildfiles.Files
	globs []string
	seen  int
	found []string
}

func (w *walk) visit(dir string) error {
	names, err := w.files.Names(dir)
	if err != nil {
		return err
	} else if w.seen += len(names); w.seen > maxFiles {
		return sandbox.Invalid.At("services", "the globs cover more than %d files; narrow them", maxFiles)
	}
	for _, name := range names {
		if name = path.Join(dir, name); !slices.ContainsFunc(w.globs, func(glob string) bool { return mayHold(glob, name) }) {
			continue
		}
		entry, err := w.files.Lstat(name)
		switch content := entry.Link; {
		case err != nil:
		case entry.Mode.IsDir():
			err = w.visit(name)
		case w.matches(name):
			if entry.Mode.IsRegular() {
				content, err = w.files.Digest(name)
			}
			w.found = append(w.found, digest(name, content, (entry.Mode&(fs.ModeType|0o100)).String()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) matches(name string) bool {
	return slices.ContainsFunc(w.globs, func(glob string) bool {
		return glob == "." || doublestar.MatchUnvalidated(glob, name) || doublestar.MatchUnvalidated(glob+"/**", name)
	})
}

// mayHold reports whether a name is on the way to, or beneath, the part of a glob that has no wildcard.
func mayHold(glob, name string) bool {
	base, _ := doublestar.SplitPattern(glob)
	return base == "." || strings.HasPrefix(base+"/", name+"/") || strings.HasPrefix(name, base+"/")
}
