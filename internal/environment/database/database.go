// Package database gives each environment a database and a role on a shared PostgreSQL server.
//
// The administrator owns the database, and the role all that is in it. So an environment cannot open its database to others,
// rename it or make it a template. The mark is a comment on the role, which the role cannot write: it is made first and dropped last.
package database

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// How long the server may take.
const (
	ensureTimeout = 30 * time.Minute
	dropTimeout   = 2 * time.Minute
	listTimeout   = 30 * time.Second
)

// Name is that of an environment's database and of its role.
func Name(installation, name string) string {
	return strings.ReplaceAll(environment.NamespacePrefix(installation)+name, "-", "_")
}

// Server is the shared one. It holds no connection between calls. Calls about one environment wait for each other, also across processes.
type Server struct {
	installation string
	settings     settings.Database
}

// New makes no connection.
func New(installation string, s settings.Database) *Server {
	s.Connections = cmp.Or(s.Connections, settings.DefaultConnections)
	return &Server{installation, s}
}

// seedOf leaves a fork its fixture alone, and others theirs only if they have nothing else.
func seedOf(e environment.Environment) (seed environment.Seed) {
	if e.Spec.Database != nil {
		seed = *e.Spec.Database
	}
	if e.Fork {
		seed.Template, seed.Dump = "", ""
	} else if seed.Template+seed.Dump != "" {
		seed.Fixture = ""
	}
	return seed
}

// Check says whether e may have the seed that it asks for. It makes no connection.
func (s *Server) Check(e environment.Environment) error {
	switch seed := seedOf(e); {
	case seed.Template == "":
	case !e.Trusted:
		return sandbox.Refused.At("database.template", "a template is the operator's data, so it is for trusted code only; pass --trusted, or use a dump or a fixture")
	case !slices.Contains(settings.Offered(s.settings.Templates, e.Project), seed.Template):
		return sandbox.Refused.At("database.template", "the project %s has no template %.80q; ask the operator to list it under database.templates in environments.yaml", e.Project, seed.Template)
	}
	return nil
}

// Describe returns an environment's login with a placeholder for its password. It makes no connection.
func (s *Server) Describe(name string) (environment.Login, error) {
	admin, err := s.admin()
	if err != nil {
		return environment.Login{}, err
	}
	return s.login(admin, name, "PASSWORD", admin["sslmode"] != "disable"), nil
}

func (s *Server) login(admin target, name, password string, tls bool) environment.Login {
	port, _ := strconv.Atoi(admin["port"]) // parseURL wrote it
	// Not every driver knows prefer, and applications do not have the server's authority.
	mode := "disable"
	if tls {
		mode = "require"
	}
	name = Name(s.installation, name)
	return environment.Login{
		Host: cmp.Or(s.settings.Host, admin["host"]), Port: cmp.Or(s.settings.Port, port),
		Database: name, User: name, Password: password, SSLMode: cmp.Or(s.settings.SSLMode, mode),
	}
}

// Ensure returns the login to e's database, and has its mark expire with e. It can be repeated, also after a crash at any point.
// Unless e is Seeded and its database whole, that is made afresh: from a template, from a dump among files, or empty. If a
// fixture is then to fill it, the command is returned, and e is not Seeded until that has succeeded. dir keeps the password.
func (s *Server) Ensure(ctx context.Context, e environment.Environment, dir string, files *buildfiles.Files) (_ environment.Login, fixture string, _ error) {
	if err := s.Check(e); err != nil {
		return environment.Login{}, "", err
	}
	password, err := keptPassword(dir)
	if err != nil {
		return environment.Login{}, "", err
	}
	ctx, cancel := context.WithTimeout(ctx, ensureTimeout)
	defer cancel()
	doing := "make the database " + Name(s.installation, e.Name)
	d, err := s.take(ctx, e.Name)
	if err != nil {
		return environment.Login{}, "", explain(doing, err)
	}
	defer d.close()
	if d.foreign {
		return environment.Login{}, "", sandbox.Errorf(sandbox.Conflict, "the PostgreSQL server has a role or a database %s that lacks this installation's mark; drop or rename it", d.name)
	} else if d.mark != nil && !e.MayHave(d.mark.ID) && d.mark.Expires.After(time.Now()) {
		return environment.Login{}, "", sandbox.Errorf(sandbox.Conflict, "the database %s is another daemon's until %s; give each daemon a name of its own in environments.yaml or, if that one is gone, have the database and its role dropped",
			d.name, d.mark.Expires.Format(time.RFC3339))
	}
	if e.Seeded && d.exists && d.mark != nil && e.MayHave(d.mark.ID) && d.mark.mayServe(e) {
		d.mark.Expires = e.ExpiresAt.UTC()
		err = d.renew(ctx, password)
	} else {
		fixture, err = seedOf(e).Fixture, d.remake(ctx, e, password, files)
	}
	if err != nil {
		return environment.Login{}, "", explain(doing, err)
	}
	return s.login(d.admin, e.Name, password, d.ConnectionInfo().TLS != nil), fixture, nil
}

// Renew has the mark of e's database, if it has one, last as long as e.
func (s *Server) Renew(ctx context.Context, e environment.Environment) error {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	doing := "renew the database " + Name(s.installation, e.Name)
	d, err := s.take(ctx, e.Name)
	if err != nil {
		return explain(doing, err)
	}
	defer d.close()
	if d.mark == nil || !e.MayHave(d.mark.ID) || !e.ExpiresAt.After(d.mark.Expires) {
		return nil
	}
	d.mark.Expires = e.ExpiresAt.UTC()
	return explain(doing, d.exec(ctx, d.markRole()))
}

// Drop ends an environment's sessions, and removes its database and role. What is absent, or lacks its mark, is left and is no error.
func (s *Server) Drop(ctx context.Context, e environment.Environment) (dropped bool, _ error) {
	return s.dropIf(ctx, e.Name, func(m Mark) bool { return e.MayHave(m.ID) })
}

// DropExpired is Drop unless the mark has been renewed beyond now.
func (s *Server) DropExpired(ctx context.Context, name string, now time.Time) (dropped bool, _ error) {
	return s.dropIf(ctx, name, func(m Mark) bool { return m.Expires.Before(now) })
}

func (s *Server) dropIf(ctx context.Context, name string, due func(Mark) bool) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, dropTimeout)
	defer cancel()
	doing := fmt.Sprint("drop the database ", Name(s.installation, name))
	d, err := s.take(ctx, name)
	if err != nil {
		return false, explain(doing, err)
	}
	defer d.close()
	if d.mark == nil || !due(*d.mark) {
		return false, nil
	}
	err = d.drop(ctx)
	return err == nil, explain(doing, err)
}
