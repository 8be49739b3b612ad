package manager

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/internal/assemble"
	"github.com/paddock-sandbox/paddock/internal/blueprint"
	"github.com/paddock-sandbox/paddock/internal/dockerfile"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// onImage takes every step on an image, and has the sandbox start from the result.
func (c *construction) onImage(ctx context.Context, d driver.Driver, r *store.Record, from *basis, ref string) error {
	lease, scratch := c.m.images.Lease(r.Project), c.m.newSpool()
	from.done = append(from.done, lease.Release, func() { _ = fstree.Remove(scratch) }) // a later daemon clears what stays
	r.Image, r.Template, r.Rebuild = "", string(sandbox.KindImage), c.plan.Fresh
	w, err := c.m.newWorkshop(ctx, d, *r, lease, scratch)
	if err != nil {
		return err
	}
	defer w.close()
	site := &imageSite{workshop: w}
	if site.img, err = lease.Pull(ctx, ref, w.Remote); err != nil {
		return err
	} else if facts, err := lease.Facts(ctx, site.img); err != nil || !facts.HasShell {
		return cmp.Or(err, sandbox.Errorf(sandbox.Unsupported, "the image %.200s has no /bin/sh, which the steps and the commands of its sandboxes need; start from one that has", ref))
	} else if c.state, err = blueprint.Begin(ctx, site); err != nil {
		return err
	}
	for c.taken < len(c.plan.Steps) {
		w.Fresh = w.Fresh || c.plan.Steps[c.taken].Fresh
		if err := c.take(ctx, site); err != nil {
			return err
		}
	}
	c.Reach(blueprint.AtFinish)
	if r.Boot, err = site.boot(ctx, c.state); err != nil {
		return err
	}
	_, used := w.outcome()
	r.Inherited = r.Inherited.Or(used)
	if err := c.m.planMounts(ctx, d, r); err != nil {
		return err
	}
	_, err = filesOf(ctx, lease, d, *r.Boot) // now, so that unpacking takes no turn to start
	return err
}

// imageSite is a blueprint.Site at which each step adds a layer to an image.
type imageSite struct {
	*workshop
	img image.Image
}

// change keeps what a step makes. The step has been announced, so of the builder's words only the output is passed on.
func (s *imageSite) change(ctx context.Context, step func(context.Context) (image.Image, error)) error {
	var ran atomic.Bool
	img, err := step(sandbox.WithReporter(ctx, func(p sandbox.Progress) {
		if ran.Store(true); p.Output {
			sandbox.Report(ctx, p)
		}
	}))
	if err != nil {
		return err
	} else if s.img = img; !ran.Load() {
		tell(ctx, cachedStep)
	}
	return nil
}

func (s *imageSite) Run(ctx context.Context, title string, c sandbox.Command) error {
	return s.change(ctx, func(ctx context.Context) (image.Image, error) {
		return s.Builder.Run(ctx, s.img, dockerfile.Command{Title: title, Argv: c.Argv, Env: c.Env, Dir: c.Dir, User: c.User})
	})
}

func (s *imageSite) Place(ctx context.Context, title string, p blueprint.Placement) error {
	return s.change(ctx, func(ctx context.Context) (image.Image, error) {
		return s.Unpack(ctx, s.img, title, dockerfile.Archive{Key: p.Key(), Each: p.Each, To: p.To, File: p.File != "", Owner: p.Owner, Mode: p.Mode})
	})
}

func (s *imageSite) MakeDir(ctx context.Context, title, dir, owner string) error {
	if err := s.change(ctx, func(ctx context.Context) (image.Image, error) { return s.MakeDirs(ctx, s.img, owner, dir) }); err != nil {
		return fmt.Errorf("%s: %w", title, err)
	}
	return nil
}

func (s *imageSite) Home(ctx context.Context, user string) (string, error) {
	facts, err := s.Lease.Facts(ctx, s.img)
	if account, unknown := facts.Account(user); err == nil && unknown == nil && account.Name != "" {
		return cmp.Or(account.Home, "/"), nil
	}
	return "", err
}

func (s *imageSite) Env() map[string]string {
	env := map[string]string{"PATH": assemble.DefaultPath}
	for _, variable := range s.img.Config.Config.Env {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	return env
}

// boot says how sandboxes start from the image. Their workspace lies aside, or it would hide what the steps put at the usual place.
func (s *imageSite) boot(ctx context.Context, state sandbox.Startup) (*sandbox.Boot, error) {
	facts, err := s.Lease.Facts(ctx, s.img)
	if err != nil {
		return nil, err
	}
	img := s.img
	img.Config.Config.User = state.User
	boot, err := assemble.Image(img, facts)
	boot.Workspace, boot.Workdir = spareWorkspace, state.Dir
	return &boot, err
}
