package manager

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// planVolumes puts a sandbox's volumes in the order of their clean paths, so that two lists can be compared.
func (m *Manager) planVolumes(d driver.Driver, r *store.Record) error {
	if len(r.Volumes) == 0 {
		return nil
	} else if !d.Traits().OwnRoot {
		return sandbox.Unsupported.At("volumes", "the %s boundary has no file system of its own, so it cannot mount a volume; choose another boundary", d.Traits().Name)
	}
	r.Volumes = slices.Clone(r.Volumes)
	for i, v := range r.Volumes {
		r.Volumes[i].Path = path.Clean(v.Path)
	}
	slices.SortFunc(r.Volumes, func(a, b sandbox.VolumeMount) int { return strings.Compare(a.Path, b.Path) })
	root, err := m.rootFor(d, r.Sandbox)
	if err != nil {
		return err
	}
	return root.CheckVolumes(r.Volumes)
}

// mountedLocked returns the volume of each of a sandbox's mounts. While the sandbox is registered, none can be removed.
func (m *Manager) mountedLocked(project string, mounts []sandbox.VolumeMount) (all []*vol, _ error) {
	for _, mount := range mounts {
		v := m.volumes[project][mount.Name]
		if v == nil || v.life.Err() != nil {
			return nil, sandbox.NotFound.At("volumes", "project %s has no volume %s; make it with paddock volume create %[2]s", project, mount.Name)
		}
		all = append(all, v)
	}
	return all, nil
}

func (m *Manager) mounted(project string, mounts []sandbox.VolumeMount) ([]*vol, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.mountedLocked(project, mounts)
}

// addVolumes completes a spec with a sandbox's volumes. They need no guard, since the host runs nothing that they hold.
func (m *Manager) addVolumes(r store.Record, spec *driver.Spec) error {
	all, err := m.mounted(r.Project, r.Volumes)
	if err != nil {
		return err
	}
	for i, v := range all {
		mount := r.Volumes[i]
		if err := checkMountPoint(spec, mount); err != nil {
			return err
		} else if err := v.reach(m.closing, v.files.Unlock); err != nil {
			return err
		}
		overfull := m.isOverfull(v)
		if overfull && spec.Memory != "" {
			return sandbox.Errorf(sandbox.Exhausted, "volume %s is too far past its limit to be written, so processes that had it cannot run on; delete files from it, or stop the sandbox and start it again", mount.Name)
		}
		spec.Root.Live = append(spec.Root.Live, template.Live{Mount: sandbox.Mount{Source: v.files.Path(), Target: mount.Path, Writable: !overfull}})
	}
	return nil
}

// checkMountPoint looks at a place in the home, which earlier code may have written. A runtime would follow a link
// there, and so could be made to put a volume over the agent. Nothing is running in that home.
func checkMountPoint(spec *driver.Spec, mount sandbox.VolumeMount) error {
	rest, inHome := strings.CutPrefix(mount.Path, spec.Root.Home+"/")
	if !inHome || spec.Root.Home == "" {
		return nil
	}
	dir := spec.Home
	for name := range strings.SplitSeq(rest, "/") {
		dir = filepath.Join(dir, name)
		if info, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil || !info.IsDir() {
			return sandbox.Refused.At("volumes", "cannot mount volume %s at %q, since the home has a link, a file or a closed directory in the way; create a sandbox that mounts it elsewhere", mount.Name, mount.Path)
		}
	}
	return nil
}

const readOnlyVolumes = "a volume is far past its limit or nested too deep, so this is read-only until it has less and the sandbox starts again: "

// noteVolumes says in a sandbox's record which of its volumes a new instance cannot write.
func noteVolumes(r *store.Record, root template.Root) {
	r.Notices = slices.DeleteFunc(slices.Clone(r.Notices), func(notice string) bool { return strings.HasPrefix(notice, readOnlyVolumes) })
	for _, mount := range r.Volumes {
		if isReadOnly(mount, root.Live) {
			r.Notices = append(r.Notices, readOnlyVolumes+mount.Path)
		}
	}
}

func isReadOnly(v sandbox.VolumeMount, made []template.Live) bool {
	return slices.ContainsFunc(made, func(mount template.Live) bool { return mount.Target == v.Path && !mount.Writable })
}

// watchVolumes has the volumes that an instance can write kept within their bounds for as long as it runs.
func (m *Manager) watchVolumes(b *box, l *live) {
	if len(b.volumes) == 0 || l.rescued != "" {
		return
	}
	all, _ := m.mounted(b.project, b.volumes) // it could not have started without them
	for i, v := range all {
		if isReadOnly(b.volumes[i], l.mounts) {
			continue
		}
		m.changeTally(v, func() { v.writers[l] = true })
		m.background.Go(func() {
			select {
			case <-l.gone:
			case <-m.closing.Done():
			}
			m.changeTally(v, func() { delete(v.writers, l) })
		})
	}
}

// recountVolumes measures what sandboxes may have written while no daemon was watching, and what the last one had yet to measure.
func (m *Manager) recountVolumes() {
	var due []*vol
	m.mu.Lock()
	for _, all := range m.volumes {
		for _, v := range all {
			if v.flagged || len(m.mountersLocked(v)) > 0 {
				due = append(due, v)
			}
		}
	}
	m.mu.Unlock()
	for _, v := range due {
		m.noteChange(v)
	}
}
