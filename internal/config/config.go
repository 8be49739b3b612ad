// Package config reads paddock.yaml, lays it under the caller's flags, and says
// which of its settings loosen the boundary. The file is hostile input.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// The names that the file may have, at the top of a repository.
const (
	FileName  = "paddock.yaml"
	ShortName = "paddock.yml"
)

// Version is the newest format that this program reads.
const Version = 1

// Bounds on a file. The last three count an alias as what it stands for.
const (
	maxBytes    = 256 << 10
	maxProfiles = 64
	maxItems    = 256
	maxDepth    = 16
	maxValues   = 10_000
	maxText     = 1 << 20
)

// Position is a place in the file. The zero value is the command line.
type Position struct {
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

// InFile reports whether p is not the command line.
func (p Position) InFile() bool { return p.File != "" }

func (p Position) String() string {
	if !p.InFile() {
		return "command line"
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

func (p Position) errorf(format string, args ...any) error {
	return &Error{p, fmt.Sprintf(format, args...)}
}

// Error is a fault in the file.
type Error struct {
	At      Position
	Message string
}

func (e *Error) Error() string { return e.At.String() + ": " + e.Message }

// File is a valid paddock.yaml. The zero value stands for a missing one.
type File struct {
	Name     string
	top      layer
	profiles []layer
	block    block
}

// layer is the top level or a profile.
type layer struct {
	name     string
	at       Position
	settings Settings
	// replaces has the keys of which nothing is inherited.
	replaces map[string]bool
}

// Load parses the file that read finds at the top of a repository, if any.
func Load(read func(name string, limit int64) ([]byte, error)) (File, error) {
	data, err := read(FileName, maxBytes)
	short, shortErr := read(ShortName, maxBytes)
	missing := func(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }
	name := FileName
	switch {
	case missing(err) && missing(shortErr):
		return File{}, nil
	case errors.Is(err, fs.ErrPermission) && errors.Is(shortErr, fs.ErrPermission): // it is the directory that is closed
		return File{}, nil
	case err == nil && shortErr == nil:
		return File{}, Position{ShortName, 1, 1}.errorf("there is a %s too; keep one of the two", FileName)
	case missing(err):
		name, data, err = ShortName, short, shortErr
	}
	if err != nil {
		return File{}, Position{name, 1, 1}.errorf("it cannot be read (%v); mend it, or skip it with --no-config", err)
	}
	return Parse(name, data)
}

// Profiles names the file's profiles, in its order.
func (f File) Profiles() (names []string) {
	for _, p := range f.profiles {
		names = append(names, p.name)
	}
	return names
}

// Select returns the top level, overridden by a profile unless that is "".
func (f File) Select(profile string) (Settings, error) {
	if profile == "" {
		return f.top.settings, nil
	}
	for _, p := range f.profiles {
		if p.name == ProfileName(profile) {
			return f.top.settings.without(func(s Setting) bool { return p.replaces[s.Key] }).Under(p.settings), nil
		}
	}
	switch {
	case f.Name == "":
		return nil, fmt.Errorf("the code has no %s to have the profile %.80q; write one with paddock init, commit it if you name a ref or a URL, or leave out --profile", FileName, profile)
	case len(f.profiles) == 0:
		return nil, f.top.at.errorf("there is no profile %.80q; add it under profiles, or leave out --profile", profile)
	}
	return nil, f.profiles[0].at.errorf("there is no profile %.80q; %s", profile, suggest(profile, f.Profiles()))
}
