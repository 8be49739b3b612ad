package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/devcontainer"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// deployFlags are what the command line says about an environment that is to be made.
type deployFlags struct {
	identityFlags
	// sandbox says whether the code is trusted. The rest of it is for the place local.
	sandbox              createFlags
	local, cluster, fork bool
	owner                string
	only, values         []string
	// spec has what stands in for an approval of the block.
	spec client.EnvironmentSpec
}

// localFlags are those of create that shape the sandbox of a local environment.
var localFlags = []string{"profile", "boundary", "template", "env", "mount", "volume", "setup", "allow", "add-host", "secret", "grant", "cpus", "memory", "disk", "pids", "rebuild"}

func (d *deployFlags) add(cmd *cobra.Command) {
	f, s := cmd.Flags(), &d.spec
	d.identityFlags.add(cmd)
	f.StringVar(&d.owner, "owner", "", "the `NAME` of whom to ask about it (default: you)")
	f.BoolVar(&d.sandbox.request.Trusted, "trusted", false, "a person wrote or reviewed the code, so it needs no kernel of its own, and may have secrets and data")
	f.BoolVar(&d.fork, "fork", false, "the code at --ref is a stranger's: it gets this checkout's paddock.yaml, no secret, and no data but fixtures")
	f.BoolVar(&d.local, "local", false, "run it in sandboxes, even if the daemon has a cluster")
	f.BoolVar(&d.cluster, "cluster", false, "run it on the daemon's cluster, or fail")
	f.Var(parsed("D", &s.TTLSeconds, parseSpan), "ttl", "how long after this update it is removed (default: 3d)")
	f.Var(parsed("D", &s.TimeoutSeconds, parseSpan), "timeout", "how long it may take to be ready (default: 5m)")
	f.StringArrayVar(&d.values, "set", nil, "set one of the chart's values, as `KEY=VALUE`, such as image.tag=v2 (repeatable)")
	f.BoolVar(&s.WaitForImages, "wait-for-images", false, "take a missing image for one that is still being built, until the timeout")
	f.StringSliceVar(&d.only, "only", nil, "deploy only this `SERVICE` beside the baseline (repeatable; default: those that differ from it)")
	f.StringVar(&s.Baseline, "baseline", "", "lay it over the environment of this `BRANCH`")
	f.StringVar(&s.Provider, "provider", "", "give it an API server or a cluster from the operator's provider of this `NAME`")
	f.Var(value{"NAME", func(name string) error {
		s.Database = &client.EnvironmentDatabase{Template: name}
		return nil
	}}, "database-template", "copy its database from the operator's of this name")
	f.Var(value{"K=V", func(text string) error { return config.SetQuota(&s.Quota, text) }}, "quota", "bound its pods' cpus, memory, disk or number (pods) together (repeatable)")
	f.StringArrayVar(&s.Allow, "cluster-allow", nil, "let its pods connect to `RANGE:PORT` (repeatable)")
	f.StringArrayVar(&s.Secrets, "cluster-secret", nil, "copy in the operator's Secret of this `NAME` (repeatable)")

	all := new(cobra.Command)
	d.sandbox.add(all)
	for _, name := range append([]string{"carry", "hide"}, localFlags...) {
		flag := all.Flags().Lookup(name)
		if slices.Contains(localFlags, name) {
			flag.Usage = "locally: " + flag.Usage
		}
		f.AddFlag(flag)
	}
	d.sandbox.changed = f.Changed
	f.Lookup("profile").Usage = "locally: use the profile of this `NAME` in paddock.yaml"
	f.Lookup("template").Usage = "locally: start from the snapshot of this `NAME` (default: base)"
	cmd.MarkFlagsMutuallyExclusive("local", "cluster")
	cmd.MarkFlagsMutuallyExclusive("fork", "trusted")
}

// planEnvironment returns a request that lacks only its code.
func (a *app) planEnvironment(ctx context.Context, d deployFlags) (r client.EnvironmentRequest, c code, err error) {
	flags := d.sandbox
	flags.request.Repo, flags.request.Ref, flags.request.Code = d.repo, d.ref, string(sandbox.PlaceClone)
	if c, err = locateCode(ctx, &flags.request); err != nil {
		return r, c, err
	}
	id, err := d.identify(ctx, c)
	if err != nil {
		return r, c, err
	}
	c.dir = c.repo // its commands start at the top, wherever this one does
	settings := c
	if d.fork {
		if d.ref == "" || c.isURL {
			return r, c, errors.New("a fork's settings come from the base branch; check that out, and name the fork's code with --ref, as in --ref pull/12/head")
		}
		flags.request.Ref, flags.changed = "", func(string) bool { return true } // no recorded trust extends to it
		if settings, err = locateCode(ctx, &flags.request); err != nil {
			return r, c, err
		}
	}
	r = client.EnvironmentRequest{App: id.App, Branch: id.Branch, PullRequest: id.PullRequest, Fork: d.fork, Owner: d.owner, Only: d.only}
	if d.local {
		r.Place = client.PlaceLocal
	} else if d.cluster {
		r.Place = client.PlaceCluster
	}
	found, err := a.loadConfiguration(settings, flags)
	if err != nil {
		return r, c, err
	} else if r.Spec, err = d.specOf(found.file); err != nil {
		return r, c, err
	}
	top, err := found.file.Select(flags.profile) // a coding agent's would do nothing here
	if err != nil {
		return r, c, err
	} else if r.Place, err = a.PlaceEnvironment(ctx, r); err != nil {
		return r, c, err
	} else if err := d.admit(settings, found, environment.Place(r.Place)); err != nil {
		return r, c, err
	}
	if r.Place == client.PlaceLocal {
		r.Sandbox, err = a.planLocal(ctx, settings, flags, r)
	} else {
		r.Sandbox = d.planCluster(flags.request, top, found.trusted)
	}
	if d.fork && len(r.Sandbox.Carry) > 0 { // the daemon could not take them out of an upload
		notice("a fork's code does not get carried files: %s", strings.Join(r.Sandbox.Carry, ", "))
		r.Sandbox.Carry = nil
	}
	r.Sandbox.Ref = d.ref
	return r, c, err
}

// specOf lays the flags over the block.
func (d *deployFlags) specOf(file config.File) (spec client.EnvironmentSpec, err error) {
	spec, described := file.Environment()
	if !described {
		return spec, fmt.Errorf("the code has no %s with the block environment; add one, such as environment: {run: ./serve} or environment: {chart: deploy/chart}, "+
			"and commit it if you name a ref or a URL", config.FileName)
	}
	spec = config.MergeEnvironment(spec, d.spec)
	spec.TimeoutSeconds, spec.WaitForImages = cmp.Or(d.spec.TimeoutSeconds, spec.TimeoutSeconds), spec.WaitForImages || d.spec.WaitForImages
	for _, text := range d.values {
		if spec.Values, err = config.SetValue(spec.Values, text); err != nil {
			return spec, fmt.Errorf("--set: %w", err)
		}
	}
	return spec, environment.CheckSpec(spec)
}

// admit refuses while the block would loosen something in a way that the caller has not allowed.
func (d *deployFlags) admit(c code, found configuration, place environment.Place) error {
	pending := slices.DeleteFunc(found.file.EnvironmentLoosenings(d.spec, place), func(l config.Loosening) bool {
		return slices.Contains(found.approval.Environment, l.Grant)
	})
	if len(pending) == 0 {
		return nil
	}
	for _, l := range pending {
		notice("%s: %s %s", l.At, l.Flag, l.Effect)
	}
	where := createFlags{request: client.CreateRequest{Repo: d.repo}, isEnvironment: true}
	if !d.fork {
		where.request.Ref = d.ref
	}
	return unapproved(c, where, found.file.Name, len(found.approval.Environment) > 0)
}

// planCluster says only which code is meant, and whether it is trusted.
func (d *deployFlags) planCluster(flags client.CreateRequest, top config.Settings, trusted bool) client.CreateRequest {
	if at := slices.IndexFunc(localFlags, d.sandbox.changed); at >= 0 {
		notice("--%s is for a local sandbox, and does nothing on a cluster", localFlags[at])
	}
	if trusted && !flags.Trusted {
		notice(recordedTrust)
	}
	return client.CreateRequest{Repo: flags.Repo, Code: flags.Code, Carry: flags.Carry, Hide: append(top.Hidden(), flags.Hide...), Trusted: trusted}
}

// planLocal describes the sandbox that would serve, by the top level of paddock.yaml.
func (a *app) planLocal(ctx context.Context, c code, flags createFlags, e client.EnvironmentRequest) (r client.CreateRequest, err error) {
	// An environment has clocks of its own, so the file's need no approval.
	flags.request.TTLSeconds, flags.request.LifetimeSeconds, flags.isEnvironment, flags.isFork = 1, 1, true, e.Fork
	if r, err = a.configure(c, flags); err == nil && slices.ContainsFunc(r.Secrets, hasValue) {
		err = checkPrivacy()
	}
	if err != nil {
		return r, err
	}
	r.TTLSeconds, r.LifetimeSeconds, r.OnIdle = 0, 0, ""
	if e.Spec.Compose != "" {
		return r, a.admitCompose(ctx, c, flags, e, &r)
	} else if !a.IsRemote() {
		r.SearchPath = searchPath()
	}
	if err := a.takeAsImage(ctx, &r); err != nil {
		return r, err
	}
	return r, a.admitRecipe(ctx, c, flags, &r)
}

// loadCompose reads the block's Compose file as the daemon will.
func loadCompose(ctx context.Context, src devcontainer.Source, spec client.EnvironmentSpec) (*devcontainer.File, error) {
	var login *environment.Login
	if spec.Database != nil {
		login = &environment.Login{Host: "database", Port: 5432, Database: "name", User: "user", Password: "password", SSLMode: "prefer"}
	}
	var main string
	if len(spec.Routes) > 0 {
		main = spec.Routes[0].Service
	}
	return devcontainer.LoadCompose(ctx, src, spec.Compose, main, environment.Variables("name", "http://name.localhost", login))
}

// admitCompose is admitDevcontainer for the block's Compose file. That of a fork is the daemon's to refuse.
func (a *app) admitCompose(ctx context.Context, c code, flags createFlags, e client.EnvironmentRequest, r *client.CreateRequest) error {
	if r.Devcontainer = ""; e.Fork {
		return nil
	}
	recorded, err := a.recordedGrants(c, flags, e.Spec.Compose)
	if err != nil {
		return err
	}
	allowed := slices.Concat(recorded, flags.grants)
	src := a.devcontainerSource(c, lookupApproved(allowed))
	file, err := loadCompose(ctx, src, e.Spec)
	if err != nil {
		return err
	} else if pending := file.Pending(allowed); len(pending) > 0 {
		return unapprovedDevcontainer(c, flags, file.Path, pending, len(recorded) > 0)
	} else if r.Image+r.Dockerfile != "" || cmp.Or(r.Template, sandbox.BaseTemplate) != sandbox.BaseTemplate {
		notice("%s says what each service starts from, so template, image and dockerfile are not used", file.Path)
	}
	r.Template, r.Recipe = "", client.Recipe{}
	return useDevcontainer(file, src.LocalFolder, flags, r)
}
