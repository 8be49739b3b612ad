package assemble

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/devcontainer"
	"github.com/paddock-sandbox/paddock/internal/feature"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

// main assembles the sandbox that has the code.
func (a *assembly) main(ctx context.Context, s services.Service) (Plan, error) {
	img, err := a.base(ctx, s)
	if err != nil {
		return Plan{}, err
	}
	img, m, err := a.withFeatures(ctx, img, s)
	if err != nil {
		return Plan{}, err
	}
	img, inWorkspace, err := a.withMainVolumes(ctx, img, m)
	if err != nil {
		return Plan{}, err
	}
	boot, facts, err := a.bootAs(ctx, img, m.RemoteUser)
	if err != nil {
		return Plan{}, err
	} else if _, err := facts.Account(m.ContainerUser); err != nil {
		return Plan{}, err
	}
	maps.Copy(boot.Env, s.Env)
	if boot.Env, err = m.Environment(boot.Env); err != nil {
		return Plan{}, err
	} else if boot.RemoteEnv, err = a.probe(ctx, img, facts, boot, m.UserEnvProbe); err != nil {
		return Plan{}, err
	}
	for _, name := range slices.Sorted(maps.Keys(m.RemoteEnv)) {
		if delete(boot.RemoteEnv, name); m.RemoteEnv[name] == nil {
			boot.Unset = append(boot.Unset, name)
		} else {
			boot.RemoteEnv[name] = *m.RemoteEnv[name]
		}
	}
	boot.Workspace, boot.Workdir, boot.Scratch = a.file.Workspace, a.file.Workdir, a.scratch
	boot.Entrypoints, boot.Prepare, boot.Create = m.Entrypoints, slices.Concat(m.OnCreate, m.UpdateContent), m.PostCreate
	boot.Start, boot.Attach = m.PostStart, m.PostAttach
	if len(inWorkspace) > 0 && facts.HasShell {
		mkdir := sandbox.Hook{Name: "mkdir for the volumes", Parts: []sandbox.HookPart{{Argv: append([]string{"mkdir", "-p", "--"}, inWorkspace...)}}}
		if len(boot.Prepare) > 0 {
			boot.Prepare = slices.Insert(boot.Prepare, 0, mkdir)
		} else {
			boot.Create = slices.Insert(boot.Create, 0, mkdir)
		}
	}
	a.forward(&boot, m)
	if s.User = m.ContainerUser; s.Limits != (sandbox.Limits{}) {
		a.notice("services.%s: its limits have no effect on the main sandbox; pass --memory, --cpus or --pids", s.Name)
	}
	err = a.mainProcess(&boot, img, s, m)
	return Plan{Boot: boot, Mounts: hostMounts(m.Volumes), Needs: m.Needs}, err
}

// maxMerged bounds lists whose items are compared with one another.
const maxMerged = 4096

// withFeatures installs them, and merges every source of settings. Both users are then set.
func (a *assembly) withFeatures(ctx context.Context, img image.Image, s services.Service) (_ image.Image, m devcontainer.Metadata, _ error) {
	all := []devcontainer.Metadata{{ContainerUser: cmp.Or(s.User, img.Config.Config.User, "root"), Volumes: s.Volumes}}
	if text := img.Config.Config.Labels[devcontainer.Label]; text != "" {
		if label, findings, err := a.file.ReadLabel(text); err != nil {
			a.notice("none of this label is applied: %v", err)
		} else {
			a.tell(findings)
			all = append(all, label)
		}
	}
	var wanted []feature.Wanted
	for _, f := range a.file.Features {
		wanted = append(wanted, feature.Wanted{ID: f.ID, Options: f.Options})
	}
	tools := feature.Tools{Builder: a.builder, Files: a.files, Dir: path.Dir(a.file.Path), Notice: func(text string) { a.notice("%s", text) }}
	features, err := feature.Resolve(ctx, tools, wanted, a.file.FeatureOrder)
	if err != nil {
		return img, m, err
	}
	for _, f := range features {
		settings, findings, err := a.file.ReadFeature(f.ID, f.Metadata)
		if err != nil {
			return img, m, err
		}
		a.tell(findings)
		all = append(all, settings)
	}
	m = devcontainer.Merge(append(all, a.file.Metadata)...)
	if len(m.Volumes) > maxMerged || len(m.Ports) > maxMerged || len(m.PortLabels) > maxMerged {
		return img, m, sandbox.Errorf(sandbox.Invalid, "%s has more than %d mounts, ports or labels of ports, with those of its image and its Features; use fewer", a.file.Path, maxMerged)
	}
	m.RemoteUser = cmp.Or(m.RemoteUser, m.ContainerUser)
	img, err = feature.Install(ctx, tools, img, features, m.ContainerUser, m.RemoteUser)
	return img, m, err
}

func (a *assembly) forward(boot *sandbox.Boot, m devcontainer.Metadata) {
	for _, s := range a.file.Services {
		for _, port := range s.Published {
			m.Ports = append(m.Ports, sandbox.ForwardedPort{Service: s.Hosts[0], Port: port})
		}
	}
	var strangers []sandbox.ForwardedPort
	boot.Forward, strangers = a.file.Forwarded(m)
	for _, p := range strangers {
		if !slices.Contains(a.file.Metadata.Ports, p) { // the file's own is a finding
			a.notice("%s: %.200s:%d is not forwarded, since no service of that name runs", devcontainer.Label, p.Service, p.Port)
		}
	}
}

// mainProcess gives it its image's or its service's command, unless that is overridden.
func (a *assembly) mainProcess(boot *sandbox.Boot, img image.Image, s services.Service, m devcontainer.Metadata) error {
	if err := setProcess(boot, img.Config, s); err != nil {
		return err
	}
	if override := cmp.Or(m.OverrideCommand, new(len(a.file.Services) == 0)); *override {
		boot.Main = nil
	}
	// Its check is usually of the very program that is to be worked on, and that nobody has started yet.
	awaited := slices.ContainsFunc(a.file.Services, func(other services.Service) bool { return other.After[s.Name] == sandbox.ServiceHealthy })
	if !awaited {
		if boot.Health = nil; s.Health != nil && !s.Health.Disable {
			a.notice("services.%s.healthcheck: is not run, since no service waits for the main one to be healthy", s.Name)
		}
	}
	return nil
}
