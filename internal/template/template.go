// Package template describes the file system that a sandbox starts from.
package template

import (
	"io/fs"
	"path"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Paths and names inside a sandbox.
const (
	User      = "user"
	Home      = "/home/" + User
	Workspace = "/workspace"
	// OwnDir holds what Paddock itself needs inside.
	OwnDir = "/.paddock"
)

// Entry is a generated file, directory or symbolic link.
type Entry struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
	// Content is a file's text or a link's target.
	Content string `json:"content,omitempty"`
}

// Root is a sandbox's root file system. Paths are as seen from inside.
type Root struct {
	// Entries come parents first. All belong to root but Home.
	Entries []Entry
	// System are the host's directories and files that show through, read-only.
	System []sandbox.Mount
	// Hidden are directories beneath System that appear empty.
	Hidden []string
	// Scratch are the directories that the user can write, apart from Workspace and Home.
	Scratch []string
	// Mounts are the caller's, with their sources resolved.
	Mounts []sandbox.Mount
	Env    map[string]string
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
