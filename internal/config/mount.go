package config

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/client"
)

// SplitMount reads SRC, SRC:DST, or either with :ro or :rw. It leaves the paths
// as they are written, and the target empty if it is the source.
func SplitMount(text string) (m client.Mount, err error) {
	parts := strings.Split(text, ":")
	if last := strings.ToLower(parts[len(parts)-1]); len(parts) > 1 && (last == "rw" || last == "ro") {
		m.Writable, parts = last == "rw", parts[:len(parts)-1]
	}
	if len(parts) > 2 || parts[0] == "" || parts[len(parts)-1] == "" {
		return m, errors.New("write SRC:DST, such as /opt/node:/opt/node")
	}
	if m.Source = parts[0]; len(parts) == 2 && parts[1] != parts[0] {
		m.Target = parts[1]
	}
	return m, nil
}

func parseMountSetting(s *Setting) (err error) {
	if s.Mount, err = SplitMount(s.Value); err != nil {
		return fmt.Errorf("%.80q is not valid; %w", s.Value, err)
	} else if target := s.Mount.Target; target != "" && !path.IsAbs(target) && !strings.HasPrefix(target, "~/") {
		return fmt.Errorf("the target %.80q is not an absolute path; write one such as /opt/data", target)
	}
	return nil
}

func mountText(m client.Mount) string {
	if m.Writable {
		return m.Source + ":" + m.Target + ":rw"
	}
	return m.Source + ":" + m.Target
}

// Place says what the paths in a file mean.
type Place struct {
	// Top is the checkout that the file is from, or "" for a URL.
	Top string
	// Remote is set if the paths are another machine's.
	Remote bool
}

// Locate replaces each mount's source with where it really leads, so that an
// approval binds to that and not to a link, which the repository could re-aim.
func (all Settings) Locate(p Place) Settings {
	all = slices.Clone(all)
	for i, s := range all {
		if s.Key != Mounts {
			continue
		}
		m := s.Mount
		if m.Source = p.absolute(m.Source); m.Target == "" {
			m.Target = m.Source
		}
		m.Target = p.absolute(m.Target)
		if !p.Remote && filepath.IsAbs(m.Source) {
			if resolved, err := filepath.EvalSymlinks(m.Source); err == nil { // the daemon refuses one that is missing
				m.Source = resolved
			}
		}
		all[i].Mount, all[i].Value = m, mountText(m)
	}
	return all
}

// absolute leaves a path relative if there is nothing for it to be relative to.
func (p Place) absolute(name string) string {
	base := p.Top
	rest, inHome := strings.CutPrefix(name, "~")
	if inHome = inHome && (rest == "" || rest[0] == '/'); inHome {
		base, _ = os.UserHomeDir() // "" is dealt with below
	} else {
		rest = name
	}
	switch {
	case path.IsAbs(name):
		return path.Clean(name)
	case p.Remote || base == "":
		return name
	}
	return filepath.Join(base, rest)
}
