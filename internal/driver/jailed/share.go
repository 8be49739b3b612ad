package jailed

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// Share is a file or directory of the host's that shows inside a sandbox.
type Share struct {
	// Mount has its Source on the host, and its Target inside.
	sandbox.Mount
	// Staged is its path in the jail, and Type its kind of file. Launch.Show sets them.
	Staged string
	Type   fs.FileMode
	// HostEdits is set if others may change it while the sandbox runs, so that nothing of it may be cached for long.
	HostEdits bool
	// NoSetID is set if the sandbox writes there as the directory's owner. The driver must then keep it from
	// leaving a program that gives others that owner's rights.
	NoSetID bool

	guards  []template.Guard
	beneath string
}

// Lasting returns the workspace and the home, which outlast the instance. It makes the home if that is absent.
func (l *Launch) Lasting(spec driver.Spec) ([]Share, error) {
	var shares []Share
	if at := spec.Root.Workspace; at != "" && !slices.ContainsFunc(spec.Root.Live, func(m template.Live) bool { return m.Target == at }) {
		shares = append(shares, Share{Mount: sandbox.Mount{Source: spec.Workspace, Target: at, Writable: true}, beneath: spec.Beneath})
	}
	if spec.Root.Home == "" {
		return shares, nil
	} else if err := l.OwnedDir(spec.Home, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return append(shares, Share{Mount: sandbox.Mount{Source: spec.Home, Target: spec.Root.Home, Writable: true}}), nil
}

// Callers returns the mounts and volumes that the caller asked for.
func Callers(root template.Root) []Share {
	var shares []Share
	for _, m := range root.Mounts {
		if !m.Writable {
			shares = append(shares, Share{Mount: m, HostEdits: true})
		}
	}
	for _, m := range root.Live {
		shares = append(shares, Share{Mount: m.Mount, HostEdits: true, NoSetID: true, guards: m.Guards})
	}
	return shares
}

// Plain returns shares that need no care.
func Plain(mounts ...sandbox.Mount) []Share {
	shares := make([]Share, len(mounts))
	for i, m := range mounts {
		shares[i].Mount = m
	}
	return shares
}

// Show stages a share at name, with its guards and whatever lies beneath it.
func (l *Launch) Show(s *Share, name string) error {
	info, err := os.Stat(s.Source)
	if err != nil {
		return err
	}
	s.Staged, s.Type = name, info.Mode().Type()
	bind := l.Stage(s.Source, name, s.Type, s.Writable)
	bind.AsOwner, bind.Guards = s.NoSetID, s.guards
	if s.beneath != "" {
		bind.Beneath, bind.Work = s.beneath, filepath.Join(l.Dir, "layer")
	}
	return nil
}

// ShowAll stages all that a sandbox sees of the host, but for Root.System and its image. It returns the shares
// in the order in which to mount them. Some may be single files, and a target may not exist yet.
func (l *Launch) ShowAll(spec driver.Spec) ([]Share, error) {
	shares := Plain(spec.Root.Shown...)
	for i := range shares {
		shares[i].HostEdits = true // the daemon renews its certificates
	}
	if image := spec.Root.Image; image != nil {
		shares = append(shares, Plain(image.Own...)...)
	}
	lasting, err := l.Lasting(spec)
	if err != nil {
		return nil, err
	}
	shares = slices.Concat(shares, lasting, Callers(spec.Root))
	for i := range shares {
		if err := l.Show(&shares[i], fmt.Sprintf("%s/share%d", jail.Stage, i)); err != nil {
			return nil, err
		}
	}
	return shares, nil
}
