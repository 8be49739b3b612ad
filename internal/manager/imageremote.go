package manager

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/assemble"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/vault"
)

// loginKey is that of Record.Sealed for the login that came with a request. No secret's name has a space.
const loginKey = "registry login"

// errOnlyHere refuses an image that no registry has. what completes "... only in this daemon's store".
func errOnlyHere(d driver.Driver, field, what string) error {
	return sandbox.Unsupported.At(field, "%s only in this daemon's store, which the %s boundary cannot reach; push the image to a registry that the cluster can pull from, and name it with --image", what, d.Traits().Name)
}

// fitImage settles how a sandbox starts from its image on its boundary, which may not be that of its template.
func (m *Manager) fitImage(ctx context.Context, d driver.Driver, r *store.Record) error {
	switch {
	case r.Boot == nil:
		return nil
	case !d.Traits().Remote:
		r.Boot = new(*r.Boot)
		r.Boot.ReadOnly = false
		return nil
	case r.Boot.Reference == "" && r.HasImage():
		return errOnlyHere(d, "image", fmt.Sprintf("the image %.200s was imported or built, and is", cmp.Or(r.Image, "of "+r.Devcontainer)))
	case r.Boot.Reference == "":
		return errOnlyHere(d, "template", fmt.Sprintf("the image of template %s is", r.Template))
	}
	lease := m.images.Lease(imagesOf(*r))
	defer lease.Release()
	boot, notices, err := assemble.ReadOnly(ctx, lease, *r.Boot)
	if err != nil {
		return err
	}
	r.Boot, r.Notices = &boot, slices.Concat(r.Notices, notices)
	// The cluster pulls for this caller, whoever brought the image into the store.
	w := new(workshop)
	if err := lease.Confirm(ctx, boot.Reference, m.remoteFor(ctx, *r, w.noteUse)); err != nil {
		return err
	}
	_, used := w.outcome()
	r.Inherited = r.Inherited.Or(used)
	return m.keepLogin(r)
}

// keepLogin seals the request's login to the image's registry, since each start may be on a node that has yet to pull.
func (m *Manager) keepLogin(r *store.Record) error {
	registry, err := image.RegistryOf(r.Boot.Reference)
	login := r.Logins[registry]
	if err != nil || login == (sandbox.Login{}) {
		return err
	} else if login.Password == "" {
		return sandbox.Unsupported.At("logins", "the login to %s is a token, and a cluster's nodes take only a user and a password; store those with paddock secret set %s@%[1]s", registry, sandbox.LoginPrefix)
	}
	sealed := make(map[string]vault.Sealed)
	maps.Copy(sealed, r.Sealed)
	sealed[loginKey], err = m.vault.Seal(ownLabel(r.ID, loginKey), login.Username+":"+login.Password)
	r.Sealed = sealed
	return err
}

// addReference completes the root of a remote boundary, which pulls the image itself.
func (m *Manager) addReference(r store.Record, root *template.Root) error {
	root.Image.Reference, root.Image.Volumes, root.Image.Xattrs = r.Boot.Reference, r.Boot.Scratch, nil
	root.User, root.Home, root.Env["HOME"] = "", template.Home, template.Home // the agent's is the only user
	registry, err := image.RegistryOf(r.Boot.Reference)
	if err != nil {
		return err
	}
	login, _ := m.loginFor(r, registry)
	if sealed, kept := r.Sealed[loginKey]; kept {
		value, err := m.vault.Open(ownLabel(r.ID, loginKey), sealed)
		if err != nil {
			return sandbox.Errorf(sandbox.Conflict, "its login to %s cannot be read: %v", registry, err)
		}
		login.Username, login.Password, _ = strings.Cut(value, ":")
	}
	if login.Password != "" {
		root.Image.Login = &template.Login{Registry: registry, Username: login.Username, Password: login.Password}
	}
	return nil
}
