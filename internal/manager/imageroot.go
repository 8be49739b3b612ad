package manager

import (
	"cmp"
	"context"
	"path"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/image/tree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// imageFiles is an image in the form that a driver takes.
type imageFiles struct {
	tree.Facts
	source string
}

func filesOf(ctx context.Context, lease *image.Lease, d driver.Driver, boot sandbox.Boot) (f imageFiles, _ error) {
	img, err := lease.Get(boot.Image)
	if err != nil {
		return f, err
	} else if f.Facts, err = lease.Facts(ctx, img); err != nil || d.Traits().Remote {
		return f, err
	} else if d.Traits().TakesDisk {
		f.source, err = lease.Disk(ctx, img)
	} else {
		f.source, err = lease.Dir(ctx, img)
	}
	return f, err
}

func (f imageFiles) addTo(root *template.Root) error {
	account, err := f.Account(root.User)
	root.UID, root.GID, root.Image.Source, root.Image.Xattrs = account.UID, account.GID, f.source, f.Xattrs
	return err
}

// addImage completes the root of a sandbox that starts from a stored image. Its record keeps that from being collected.
func (m *Manager) addImage(ctx context.Context, b *box, r store.Record, root *template.Root) error {
	boot := r.Boot
	if boot == nil || boot.Image == "" {
		return nil
	}
	lease := m.images.Lease(imagesOf(r))
	defer lease.Release()
	files, err := filesOf(ctx, lease, b.driver, *boot)
	if err != nil {
		return err
	} else if err := files.addTo(root); err != nil || !b.driver.Traits().Remote {
		return err
	}
	return m.addReference(r, root)
}

// followTargets records where the image's links lead the workspace and each mount. A runtime would follow them too,
// and so could be made to put the code over the agent.
func (m *Manager) followTargets(ctx context.Context, r *store.Record) error {
	if r.Boot == nil || r.Boot.Image == "" {
		return nil
	}
	lease, boot := m.images.Lease(imagesOf(*r)), *r.Boot
	defer lease.Release()
	names := []string{cmp.Or(boot.Workspace, "/"), "/"}
	if r.History != nil {
		names[1] = template.Home
	}
	for _, mount := range r.Mounts {
		names = append(names, mount.Target)
	}
	for _, mount := range r.Volumes {
		names = append(names, mount.Path)
	}
	img, err := lease.Get(boot.Image)
	if err != nil {
		return err
	}
	found, err := lease.Resolve(ctx, img, names)
	if err != nil {
		return err
	} else if found[1] != names[1] {
		return sandbox.Unsupported.At("history", "the image has a link in the way of %s, where a history is kept; leave out history", template.Home)
	}
	if was := boot.Workspace; was != "" && was != found[0] {
		if boot.Workspace = found[0]; sandbox.Within(boot.Workdir, was) {
			boot.Workdir = path.Join(boot.Workspace, boot.Workdir[len(was):])
		}
	}
	r.Boot, r.Mounts = &boot, slices.Clone(r.Mounts)
	for i := range r.Mounts {
		r.Mounts[i].Target = found[2+i]
	}
	r.Volumes = slices.Clone(r.Volumes)
	for i := range r.Volumes {
		r.Volumes[i].Path = found[2+len(r.Mounts)+i]
	}
	return nil
}
