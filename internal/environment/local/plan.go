package local

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/assemble"
	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

const (
	// usualPort is $PORT if nothing names another. A sandbox's user cannot listen below firstUserPort.
	usualPort     = 8080
	firstUserPort = 1024
	// databaseName stands inside for a server that is known by its address, which may be the host's loopback.
	databaseName = "database.paddock.internal"
)

// plan is a Release as sandboxes will have it.
type plan struct {
	environment.Release
	// request has no name and no clocks yet.
	request sandbox.Request
	// routes have no port if the sandbox is to be given its own.
	routes []route
	// services are those of a Compose file.
	services []services.Service
	notices  []string
}

func (p *plan) tell(format string, args ...any) {
	p.notices = append(p.notices, fmt.Sprintf(format, args...))
}

// plan changes nothing. origin is the URL that the application is told.
func (b *Backend) plan(ctx context.Context, r environment.Release, origin string) (*plan, error) {
	p := &plan{Release: r, request: r.Sandbox}
	req, login := &p.request, r.Login
	if req.Name != "" || req.Clocks != (sandbox.Clocks{}) {
		p.tell("the sandbox's own name and clocks are not used; an environment has ttl and idle")
	}
	if most := b.mostLifetime(r.Project); environment.Seconds(r.Spec.TTLSeconds) > most {
		p.tell("the project's quota ends a sandbox after %s, and so the environment, unless it has been changed by then", sandbox.FormatSpan(most))
	}
	if req.Name, req.Clocks, req.Application = "", (sandbox.Clocks{}), (&sandbox.Application{Environment: r.Name}); r.Fork {
		p.confineFork()
	}
	sharesNetwork := b.m.SharesNetwork(req.Boundary)
	if login != nil && !sharesNetwork {
		db, err := endpointOf(ctx, *login)
		if err != nil {
			return nil, err
		}
		inside := *login
		inside.Host, req.Application.Database, login = db.Name, &db, &inside
	}
	if req.Application.Env = environment.Variables(r.Name, origin, login); r.Spec.Compose != "" {
		return p, p.planCompose(ctx)
	}
	p.planRun(sharesNetwork)
	return p, nil
}

// confineFork keeps a stranger's code from what the project has stored. The lifecycle has taken out the rest.
func (p *plan) confineFork() {
	req := &p.request
	if cmp.Or(req.Template, sandbox.BaseTemplate) != sandbox.BaseTemplate {
		p.tell("a fork's code does not get the snapshot %s", req.Template)
	}
	req.Stranger, req.Template = p.Name, ""
}

// endpointOf pins an address that is not public, since the gate lets no name lead to one by itself.
func endpointOf(ctx context.Context, l environment.Login) (sandbox.Endpoint, error) {
	found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", l.Host)
	if err != nil || len(found) == 0 {
		return sandbox.Endpoint{}, sandbox.Errorf(sandbox.Unavailable,
			"the daemon cannot find the database's host %.200q; have the operator give database.host in environments.yaml a name or an address that it can reach", l.Host)
	}
	for i := range found {
		found[i] = found[i].Unmap()
	}
	db := sandbox.Endpoint{Name: databaseName, Port: l.Port, Addr: slices.MinFunc(found, netip.Addr.Compare)}
	if name, err := egress.ParseName(l.Host); err == nil && !db.Addr.IsLoopback() { // its certificate may be for that
		if db.Name = name; egress.Classify(db.Addr, nil) == egress.Public {
			db.Addr = netip.Addr{}
		}
	}
	return db, nil
}

func (p *plan) askedRoutes() (routes []route) {
	for _, r := range p.Spec.Routes {
		r.Path = strings.TrimSuffix(r.Path, "/")
		routes = append(routes, route{Route: r})
	}
	if len(routes) == 0 {
		return []route{{}}
	}
	return routes
}

// planRun sends to $PORT each route that has no port that the command could listen on, such as a Service's 80.
func (p *plan) planRun(sharesNetwork bool) {
	p.routes = p.askedRoutes()
	env := p.request.Application.Env
	port, _ := strconv.Atoi(p.request.Env["PORT"]) // without one, the usual
	if first := p.routes[0].Port; first >= firstUserPort {
		port = first
	} else if port < 1 || port > 65535 {
		port = usualPort
	}
	for i := range p.routes {
		r := &p.routes[i]
		if r.Service == "" && r.Port != 0 && r.Port < firstUserPort {
			p.tell("a command cannot listen on port %d, so that route leads to $PORT", r.Port)
		}
		if r.Service = ""; r.Port < firstUserPort {
			r.Port = port
		}
		if sharesNetwork && r.Port == port {
			r.Port = 0
		}
	}
	if !sharesNetwork {
		env["PORT"] = strconv.Itoa(port)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if own, set := p.request.Env[name]; set && own != env[name] {
			p.tell("the variable %s is the environment's, and not the one under env", name)
		}
	}
}

func (p *plan) planCompose(ctx context.Context) error {
	req := &p.request
	if cmp.Or(req.Template, sandbox.BaseTemplate) != sandbox.BaseTemplate || req.Image+req.Dockerfile != "" || len(req.Prepare)+len(req.Setup) > 0 {
		p.tell("the Compose file says what runs, so template, image, dockerfile, setup and start are not used")
	}
	req.Template, req.Prepare, req.PrepareInputs, req.Setup, req.SearchPath = "", nil, nil, nil, nil
	req.Recipe = sandbox.Recipe{Devcontainer: p.Spec.Compose, Approved: req.Approved, LocalEnv: req.LocalEnv, Logins: req.Logins,
		LocalFolder: cmp.Or(req.LocalFolder, "/"+cmp.Or(environment.Slug(path.Base(p.App), 63), "app"))}
	p.routes = p.askedRoutes()
	req.Application.Service = p.routes[0].Service
	file, err := assemble.ReadCompose(ctx, p.Files, req.Recipe, *req.Application)
	if err != nil {
		return err
	}
	p.services, req.Application.Service = file.Services, file.Service
	for i := range p.routes {
		r := &p.routes[i]
		if r.Service = cmp.Or(r.Service, file.Service); err == nil {
			r.Port, err = p.portOf(r.Route)
		}
	}
	if p.Fixture != "" && err == nil {
		_, err = p.service("spec.database.fixture_in", p.fixtureService())
	}
	return err
}

func (p *plan) fixtureService() string {
	if p.Spec.Compose == "" {
		return ""
	}
	return cmp.Or(cmp.Or(p.Spec.Database, new(environment.Seed)).FixtureIn, p.request.Application.Service)
}

func (p *plan) service(field, name string) (services.Service, error) {
	var names []string
	for _, s := range p.services {
		if names = append(names, s.Name); s.Name == name {
			return s, nil
		}
	}
	return services.Service{}, sandbox.Invalid.At(field, "%s runs no service %.80q; name one of %s", p.Spec.Compose, name, strings.Join(names, ", "))
}

// portOf is the one inside the service.
func (p *plan) portOf(r environment.Route) (int, error) {
	s, err := p.service("spec.routes", r.Service)
	declared := slices.Compact(slices.Sorted(slices.Values(s.Ports)))
	switch {
	case err != nil:
		return 0, err
	case r.Port == 0 && len(declared) != 1:
		return 0, sandbox.Invalid.At("spec.routes", "the service %s declares %d ports; say which takes the requests, as in routes: %[1]s:8080", s.Name, len(declared))
	case r.Port == 0:
		return declared[0], nil
	case len(declared) == 1 && declared[0] != r.Port && environment.RunsIn(p.Spec, environment.Cluster):
		p.tell("the route to %s:%d is taken for the cluster's, and here leads to that service's only port, %d", s.Name, r.Port, declared[0])
		return declared[0], nil
	}
	return r.Port, nil
}

// digest leaves out how the code came, and the clocks. salt keeps it from telling of the secrets in it.
func (p *plan) digest(ctx context.Context, salt string) (string, error) {
	req := p.request
	req.Repo, req.Ref, req.Upload, req.Rebuild = "", "", "", false
	sum := sha256.New()
	if err := json.NewEncoder(sum).Encode([]any{salt, p.Commit, p.Spec.Run, p.routes, req, req.BuildArgs, req.Approved, req.LocalEnv}); err != nil {
		return "", err
	}
	sum.Write(fmt.Appendf(nil, "%#v %#v\n", req.Secrets, req.HeaderRules))
	err := digestDir(ctx, sum, p.Files, ".")
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

func digestDir(ctx context.Context, sum io.Writer, files *buildfiles.Files, dir string) error {
	names, err := files.Names(dir)
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return err
	}
	for _, name := range names {
		name = path.Join(dir, name)
		entry, err := files.Lstat(name)
		content := entry.Link
		if err == nil && entry.Mode.IsDir() {
			err = digestDir(ctx, sum, files, name)
		} else if err == nil && entry.Mode.IsRegular() {
			content, err = files.Digest(name)
		}
		if err != nil {
			return err
		}
		_, _ = fmt.Fprintf(sum, "%q %o %q\n", name, entry.Mode&(fs.ModeType|0o100), content) // a hash never fails
	}
	return nil
}

// create makes the sandboxes of a new version as the caller, whose rights and quota they take.
func (b *Backend) create(ctx context.Context, p *plan) (sandbox.Sandbox, error) {
	req := p.request
	req.Name = p.Name + "-" + sandbox.NewID()[:4]
	// These hold only until it serves, or if the daemon dies before that.
	req.Clocks = sandbox.Clocks{OnIdle: sandbox.IdlePause, Idle: sandbox.DefaultIdle,
		Lifetime: min(max(time.Until(p.ExpiresAt), environment.MaxTimeout), b.mostLifetime(p.Project), sandbox.MaxLifetime)}
	req.Metadata = map[string]string{environment.LabelName: p.Name}
	maps.Copy(req.Metadata, p.request.Metadata)
	s, err := b.m.Create(ctx, req)
	if p.Fork && sandbox.CodeOf(err) == sandbox.Refused && req.HasImage() {
		err = fmt.Errorf("a fork's code gets no login, so its images must be public: %w", err)
	}
	return s, environment.Under("sandbox", err)
}
