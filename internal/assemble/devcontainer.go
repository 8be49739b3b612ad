package assemble

import (
	"context"
	"fmt"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/compose"
	"github.com/paddock-sandbox/paddock/internal/devcontainer"
	"github.com/paddock-sandbox/paddock/internal/dockerfile"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/image/tree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

// Plan is what a sandbox, and the services beside it, start from.
type Plan struct {
	Boot sandbox.Boot
	// Services are the others of a Compose file, in the order in which they start.
	Services []Member
	// Mounts are the host paths that the caller approved.
	Mounts []sandbox.Mount
	// Needs is the least that the sandbox must be given.
	Needs   sandbox.Limits
	Notices []string
}

// Member is a service that runs beside the main sandbox.
type Member struct {
	Boot   sandbox.Boot
	Limits sandbox.Limits
	Mounts []sandbox.Mount
}

// Devcontainer builds the images that r's devcontainer.json describes. It refuses
// unless r has every grant that the file needs. It never runs initializeCommand, which is the caller's.
func Devcontainer(ctx context.Context, b *dockerfile.Builder, files *buildfiles.Files, r sandbox.Recipe) (Plan, error) {
	file, err := devcontainer.Load(ctx, sourceOf(files, r), r.Devcontainer)
	if err != nil {
		return Plan{}, err
	} else if err := admit(file, r); err != nil {
		return Plan{}, err
	}
	return planFor(ctx, b, files, file)
}

// ReadCompose reads the Compose file that r's Devcontainer names, for an application. It refuses as Devcontainer does.
func ReadCompose(ctx context.Context, files *buildfiles.Files, r sandbox.Recipe, a sandbox.Application) (*devcontainer.File, error) {
	file, err := devcontainer.LoadCompose(ctx, sourceOf(files, r), r.Devcontainer, a.Service, a.Env)
	if err != nil {
		return nil, err
	}
	return file, admit(file, r)
}

// Compose is Devcontainer for what ReadCompose reads.
func Compose(ctx context.Context, b *dockerfile.Builder, files *buildfiles.Files, r sandbox.Recipe, a sandbox.Application) (Plan, error) {
	file, err := ReadCompose(ctx, files, r, a)
	if err != nil {
		return Plan{}, err
	}
	return planFor(ctx, b, files, file)
}

func planFor(ctx context.Context, b *dockerfile.Builder, files *buildfiles.Files, file *devcontainer.File) (Plan, error) {
	if b.Remote.Elsewhere {
		if err := needsNoBuild(file); err != nil {
			return Plan{}, err
		}
	}
	a := &assembly{builder: b, files: files, file: file, exposed: make(map[string][]int)}
	a.tell(file.Findings)
	// With no Compose file, the devcontainer is a service of its own.
	main := services.Service{Image: file.Image, Build: file.Build}
	for _, s := range file.Services {
		if s.Name == file.Service {
			main = s
		}
	}
	plan, err := a.main(ctx, main)
	if err != nil {
		return Plan{}, err
	} else if err := a.addServices(ctx, &plan); err != nil {
		return Plan{}, err
	}
	plan.Notices = a.notices
	return plan, nil
}

func sourceOf(files *buildfiles.Files, r sandbox.Recipe) devcontainer.Source {
	return devcontainer.Source{
		Read: files.Read, List: files.List, LocalFolder: r.LocalFolder, Compose: compose.Load,
		LookupEnv: func(name string) (string, bool) {
			value, set := r.LocalEnv[name]
			return value, set
		},
	}
}

func admit(file *devcontainer.File, r sandbox.Recipe) error {
	var lacking []string
	for _, grant := range file.Grants() {
		if !slices.Contains(r.Approved, grant) {
			lacking = append(lacking, grant)
		}
	}
	if len(lacking) > 0 {
		return sandbox.Refused.At("approved", "%s loosens the boundary in ways that are not approved: %q; allow them with paddock approve or --grant, or in the API's approved", file.Path, lacking)
	}
	return file.Refusal()
}

// assembly is one devcontainer on its way to a Plan.
type assembly struct {
	builder *dockerfile.Builder
	files   *buildfiles.Files
	file    *devcontainer.File
	notices []string
	// exposed has the TCP ports that each service's image declares.
	exposed map[string][]int
	// scratch are the volumes that cannot be put in the image, since another machine pulls that.
	scratch []string
}

const maxNotices = 100

func (a *assembly) notice(format string, args ...any) {
	switch text := sandbox.Plain(fmt.Sprintf(format, args...)); {
	case slices.Contains(a.notices, text):
	case len(a.notices) < maxNotices:
		a.notices = append(a.notices, text)
	case len(a.notices) == maxNotices:
		a.notices = append(a.notices, "more settings have no effect; paddock devcontainer check lists those of the code's files")
	}
}

// tell makes a notice of each setting that is not applied.
func (a *assembly) tell(findings []services.Finding) {
	for _, f := range findings {
		// A local Feature's come both with the file's, which have a place, and once it is resolved.
		placed := func(own services.Finding) bool { return own.Property == f.Property && own.Reason == f.Reason }
		if !devcontainer.Applied(f) && (f.File != "" || !slices.ContainsFunc(a.file.Findings, placed)) {
			a.notice("%s", devcontainer.Describe(f))
		}
	}
}

// base pulls or builds a service's image.
func (a *assembly) base(ctx context.Context, s services.Service) (img image.Image, err error) {
	if b := s.Build; b != nil {
		img, err = a.builder.Dockerfile(ctx, dockerfile.Build{Files: a.files, Dockerfile: b.Dockerfile, Inline: b.Inline, Context: b.Context, Target: b.Target, Args: b.Args})
	} else {
		img, err = a.builder.Lease.Pull(ctx, s.Image, a.builder.Remote)
	}
	a.exposed[s.Name] = exposedPorts(img.Config)
	return img, err
}

// bootAs is how img starts as the given user.
func (a *assembly) bootAs(ctx context.Context, img image.Image, user string) (sandbox.Boot, tree.Facts, error) {
	facts, err := a.builder.Lease.Facts(ctx, img)
	if err != nil {
		return sandbox.Boot{}, facts, err
	}
	img.Config.Config.User = user
	boot, err := Image(img, facts)
	return boot, facts, err
}
