package lifecycle

import (
	"context"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// Databases is the server that environments share.
type Databases interface {
	// Name is that of an environment's database and role.
	Name(environment string) string
	// Sketch is a Login with a placeholder for its password.
	Sketch(environment string) (environment.Login, error)
	// Provide makes a database from the seed's template or dump, unless it exists. dir is the environment's own.
	Provide(ctx context.Context, e environment.Environment, dir string, files *buildfiles.Files) (_ environment.Login, made bool, _ error)
	// Drop removes a database and its role. What does not exist is no error.
	Drop(ctx context.Context, e environment.Environment) error
}

// planDatabase names d's database. One that has served is kept, with its contents, for as long as the environment.
func (s *Service) planDatabase(d *draft, old store.Environment) {
	d.Database, d.Environment.Seeded = old.Database, old.Environment.Seeded && old.Served
	switch seed, was := d.Spec.Database, old.Spec.Database; {
	case seed == nil && d.Environment.Seeded:
		d.Notices = append(d.Notices, "it no longer asks for its database, which is kept until the environment is removed")
	case seed == nil:
	case d.Environment.Seeded && was != nil && *seed != *was:
		d.Notices = append(d.Notices, "the database keeps its contents, since a seed is only for a new one; to seed it again, run paddock env down and then up")
	default:
		d.Database = s.Databases.Name(d.Name)
	}
}

// fixture is the command that seeds a new database. Beside a template or a dump it is only for a fork, which has lost those.
func fixture(seed environment.Seed) string {
	if seed.Template+seed.Dump != "" {
		return ""
	}
	return seed.Fixture
}

func (s *Service) sketchDatabase(d *draft) error {
	if d.Spec.Database == nil {
		return nil
	} else if !d.Environment.Seeded {
		d.Fixture = fixture(*d.Spec.Database)
	}
	login, err := s.Databases.Sketch(d.Name)
	d.Login = &login
	return err
}

// provideDatabase starts afresh from one that has never served, which may hold half of a seed, or one that has since been mended.
func (s *Service) provideDatabase(ctx context.Context, d *draft) error {
	if d.Spec.Database == nil {
		return nil
	} else if !d.Environment.Seeded && d.hadDatabase {
		if err := s.Databases.Drop(ctx, d.Environment); err != nil {
			return err
		}
	}
	login, made, err := s.Databases.Provide(ctx, d.Environment, d.Dir, d.Files)
	if d.Login = &login; err != nil || d.Environment.Seeded && !made {
		return err
	} else if d.Environment.Seeded {
		d.Notices = append(d.Notices, "its database had gone, and has been seeded again")
	}
	mark := func(seeded bool) error {
		_, err := s.change(ctx, d.Name, func(r *store.Environment) { r.Seeded = seeded })
		return err
	}
	d.Fixture, d.Seeded = fixture(*d.Spec.Database), func() error { return mark(true) }
	d.Environment.Seeded = d.Fixture == ""
	return mark(d.Environment.Seeded)
}

func (s *Service) dropDatabase(ctx context.Context, e environment.Environment) error {
	if e.Database == "" || s.Databases == nil {
		return nil
	}
	return s.Databases.Drop(ctx, e)
}
