package microvm

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/driver/jailed"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// divided is a root, in the part that sandboxes have in common and the rest. The less there is of the rest, the sooner
// a sandbox answers; the less there is of the first, the fewer bakes there are.
type divided struct {
	boot   serial.Boot
	files  map[string]string
	mounts []serial.Mount
}

// ownFiles are the entries that name a sandbox.
var ownFiles = []string{"/etc/hostname", "/etc/hosts"}

// shareName is the same in every sandbox that has a share at that place.
func shareName(s jailed.Share) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(s.Target))) }

func divide(root template.Root, shares []jailed.Share) divided {
	d := divided{files: make(map[string]string), boot: serial.Boot{Unwritten: ownFiles}}
	callers := len(jailed.Callers(root)) // they come last
	for i, s := range shares {
		m := serial.Mount{Share: shareName(s), Target: s.Target, File: !s.Type.IsDir(), Writable: s.Writable}
		if i < len(shares)-callers {
			d.boot.Mounts = append(d.boot.Mounts, m)
		} else {
			d.mounts = append(d.mounts, m)
		}
	}
	for _, e := range root.Entries {
		if slices.Contains(ownFiles, e.Path) {
			d.files[e.Path], e.Content = e.Content, ""
		}
		if d.isCommon(e, root) && !isBeneath(e.Path, root.System) {
			d.boot.Entries = append(d.boot.Entries, e)
		}
	}
	if d.boot.Remove = jailed.Setup(root).Remove; root.Image == nil {
		d.boot.Sudo = true
		// The host's own could not work, since nothing of the host's is set-uid inside.
		d.boot.Entries = append(withDirs(d.boot.Entries, "/usr/bin"), template.Entry{Path: "/usr/bin/sudo", Mode: fs.ModeSymlink, Content: template.Sudo})
	}
	return d
}

// withDirs adds a directory and its parents, by way of any link among the entries.
func withDirs(entries []template.Entry, dir string) []template.Entry {
	for _, e := range entries {
		if e.Mode.Type() == fs.ModeSymlink && sandbox.Within(dir, e.Path) {
			dir = e.Content + dir[len(e.Path):]
		}
	}
	if dir == "/" || slices.ContainsFunc(entries, func(e template.Entry) bool { return e.Path == dir }) {
		return entries
	}
	return append(withDirs(entries, path.Dir(dir)), template.Entry{Path: dir, Mode: fs.ModeDir | 0o755})
}

// isBeneath reports whether the root disk has something at a path, which an entry would hide.
func isBeneath(name string, system []sandbox.Mount) bool {
	return slices.ContainsFunc(system, func(m sandbox.Mount) bool { return sandbox.Within(name, m.Target) })
}

// isCommon reports whether an entry would be there without the caller's mounts. The guest makes the others as it needs them.
func (d *divided) isCommon(e template.Entry, root template.Root) bool {
	standsAlone := func(e template.Entry) bool {
		return e.Mode.Perm() != 0o755 || slices.Contains(template.Dirs, e.Path) ||
			!slices.ContainsFunc(d.mounts, func(m serial.Mount) bool { return sandbox.Within(m.Target, e.Path) })
	}
	return standsAlone(e) || slices.ContainsFunc(root.Entries, func(other template.Entry) bool { return sandbox.Within(other.Path, e.Path) && standsAlone(other) })
}
