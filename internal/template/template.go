// Package template describes the file system that a sandbox starts from.
package template

import (
	"io/fs"
	"path"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Paths and names inside a sandbox.
const (
	User      = "user"
	Home      = "/home/" + User
	Workspace = "/workspace"
	// OwnDir holds what Paddock itself needs inside.
	OwnDir = "/.paddock"
	Agent  = OwnDir + "/agent"
	// OwnBin leads base's PATH, so that its sudo wins over the host's, which could not work inside.
	OwnBin = OwnDir + "/bin"
	Sudo   = OwnBin + "/sudo"
)

// Entry is a generated file, directory or symbolic link.
type Entry struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
	// Content is a file's text or a link's target.
	Content string `json:"content,omitempty"`
}

// Live is a host directory that a sandbox may change, as its owner. It is part of a stored format.
type Live struct {
	sandbox.Mount
	// Guards come parents first.
	Guards []Guard `json:"guards,omitempty"`
}

// Guard protects one path of a Live directory from being moved, replaced or deleted, and perhaps more.
type Guard struct {
	Path    []byte    `json:"path"` // it may not be UTF-8
	Kind    GuardKind `json:"kind"`
	Content []byte    `json:"content,omitempty"`
}

// GuardKind is what else a Guard does.
type GuardKind string

// The kinds of guard.
const (
	// Pin leaves it writable.
	Pin      GuardKind = "pin"
	ReadOnly GuardKind = "read_only"
	// Cover shows Content, or an empty directory, in its place.
	Cover GuardKind = "cover"
)

// Root is a sandbox's root file system. Paths are as seen from inside.
type Root struct {
	// Image, if set, lies beneath the rest, in place of the host's system.
	Image *Image
	// User runs commands, and has the one id that the host gives the sandbox.
	User     string
	UID, GID int
	// Workspace and Home are where those directories of the host's show, if they do.
	Workspace, Home string
	// Entries come parents first. All belong to root but Home.
	Entries []Entry
	// System are the host's directories and files that show through, read-only.
	System []sandbox.Mount
	// Shown are Paddock's own, which lie over those, read-only. Unlike System, they differ between sandboxes of one host.
	Shown []sandbox.Mount
	// Hidden are directories beneath System that appear empty.
	Hidden []string
	// Scratch are the directories that the user can write, apart from Workspace and Home.
	Scratch []string
	// Mounts are the caller's, with their sources resolved. A driver makes only those that are read-only.
	Mounts []sandbox.Mount
	// Live are the others, with their guards. One at Workspace takes the place of that.
	Live []Live
	Env  map[string]string
}

func (r *Root) add(e Entry) {
	for _, existing := range r.Entries {
		if existing.Path == e.Path {
			return
		}
	}
	if e.Path != "/" {
		r.addDir(path.Dir(e.Path), 0o755)
	}
	r.Entries = append(r.Entries, e)
}

func (r *Root) addDir(name string, mode fs.FileMode) {
	r.add(Entry{Path: name, Mode: fs.ModeDir | mode})
}

// Show adds a directory of Paddock's own, read-only.
func (r *Root) Show(source, target string) {
	r.addDir(target, 0o755)
	r.Shown = append(r.Shown, sandbox.Mount{Source: source, Target: target})
}

// Cover shows a file in place of one of the host's, if that shows through.
func (r *Root) Cover(source, target string) {
	if resolved, err := filepath.EvalSymlinks(target); err == nil && r.shows(resolved) {
		r.Shown = append(r.Shown, sandbox.Mount{Source: source, Target: resolved})
	}
}

// AddHosts adds lines to /etc/hosts.
func (r *Root) AddHosts(lines string) {
	if i := slices.IndexFunc(r.Entries, func(e Entry) bool { return e.Path == "/etc/hosts" }); i >= 0 {
		r.Entries[i].Content += lines
	}
}
