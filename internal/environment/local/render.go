package local

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Render implements environment.Backend. It describes each sandbox and each route, and names variables without their values.
func (b *Backend) Render(ctx context.Context, r environment.Release) (objects []environment.Manifest, _ error) {
	p, err := b.plan(ctx, r, "")
	if err != nil {
		return nil, err
	}
	for _, text := range p.notices {
		sandbox.Report(ctx, sandbox.Progress{Text: text})
	}
	if len(p.services) == 0 {
		req := p.request
		o := p.sandboxObject("", p.request.Application.Env)
		put(o, "template", req.Template)
		put(o, "image", req.Image)
		put(o, "dockerfile", req.Dockerfile)
		put(o, "devcontainer", req.Devcontainer)
		putList(o, "setup", req.Prepare)
		putList(o, "start", req.Setup)
		put(o, "run", r.Spec.Run)
		objects = append(objects, o)
	}
	for _, s := range p.services {
		o := p.sandboxObject(s.Name, s.Env)
		if put(o, "image", s.Image); s.Build != nil {
			o["build_context"] = s.Build.Context
			put(o, "dockerfile", s.Build.Dockerfile)
		}
		putList(o, "after", slices.Sorted(maps.Keys(s.After)))
		objects = append(objects, o)
	}
	for _, route := range p.routes {
		o := environment.Manifest{"kind": "Route", "environment": r.Name, "path": cmp.Or(route.Path, "/")}
		put(o, "subdomain", route.Subdomain)
		put(o, "service", route.Service)
		put(o, "port", int64(route.Port))
		objects = append(objects, o)
	}
	return objects, nil
}

func (p *plan) sandboxObject(service string, env map[string]string) environment.Manifest {
	req, o := p.request, environment.Manifest{"kind": "Sandbox", "environment": p.Name, "trusted": p.request.Trusted}
	variables := slices.Collect(maps.Keys(env))
	var allow, secrets, mounts []string
	if service == req.Application.Service {
		variables, allow = slices.AppendSeq(variables, maps.Keys(req.Env)), slices.Clone(req.Allow)
		for _, s := range req.Secrets {
			secrets = append(secrets, s.Name+"@"+s.Host)
		}
		for _, m := range req.Mounts {
			mounts = append(mounts, m.Source+":"+m.Target+map[bool]string{true: ":rw"}[m.Writable])
		}
	}
	if db := req.Application.Database; db != nil {
		allow = append(allow, db.Name+":"+req.Application.Env["PGPORT"])
	}
	if service == p.fixtureService() {
		put(o, "fixture", p.Fixture)
	}
	put(o, "service", service)
	put(o, "boundary", req.Boundary)
	putList(o, "variables", slices.Compact(slices.Sorted(slices.Values(variables))))
	putList(o, "allow", allow)
	putList(o, "secrets", secrets)
	putList(o, "mounts", mounts)
	return o
}

func put[T comparable](o environment.Manifest, key string, value T) {
	var zero T
	if value != zero {
		o[key] = value
	}
}

func putList(o environment.Manifest, key string, items []string) {
	if len(items) > 0 {
		o[key] = items
	}
}
