package lifecycle

import (
	"context"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/database"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// planDatabase names d's database. One that has served is kept, with its contents, for as long as the environment.
// Any other is seeded afresh, since it may hold half of a seed, or one that has since been mended.
func (s *Service) planDatabase(d *draft, old store.Environment) {
	seeded := old.Seeded && old.Served
	d.Database, d.Environment.Seeded = old.Database, seeded
	switch seed, was := d.Spec.Database, old.Spec.Database; {
	case seed == nil && seeded && was != nil:
		d.Notices = append(d.Notices, "it no longer asks for its database, which is kept until the environment is removed")
	case seed == nil:
	case seeded && was != nil && *seed != *was:
		d.Notices = append(d.Notices, "the database keeps its contents, since a seed is only for a new one; to seed it again, run paddock env down and then up")
	default:
		d.Database = database.Name(s.Settings.Name, d.Name)
	}
}

// sketchDatabase is provideDatabase for a Render.
func (s *Service) sketchDatabase(d *draft) error {
	seed := d.Spec.Database
	if seed == nil {
		return nil
	} else if !d.Environment.Seeded && seed.Template+seed.Dump == "" {
		d.Fixture = seed.Fixture
	}
	login, err := s.Databases.Describe(d.Name)
	d.Login = &login
	return err
}

func (s *Service) provideDatabase(ctx context.Context, d *draft) error {
	e := d.Environment
	r, _ := s.record(d.Name)
	e.ExpiresAt = later(e.ExpiresAt, r.ExpiresAt) // the update may fail
	if d.Spec.Database == nil {
		return s.renewDatabase(ctx, e)
	}
	login, fixture, err := s.Databases.Ensure(ctx, e, d.Dir, d.Files)
	if err != nil {
		return environment.Under("spec", err)
	}
	mark := func(seeded bool) error {
		_, err := s.change(ctx, d.Name, func(r *store.Environment) { r.Seeded = seeded })
		return err
	}
	d.Login, d.Fixture, d.Seeded = &login, fixture, func() error { return mark(true) }
	if d.Environment.Seeded = fixture == ""; d.Environment.Seeded == r.Seeded {
		return nil
	}
	return mark(d.Environment.Seeded)
}

// renewDatabase keeps a reaper that sees no namespace for e from dropping its database early.
func (s *Service) renewDatabase(ctx context.Context, e environment.Environment) error {
	if e.Database == "" || s.Databases == nil {
		return nil
	}
	return s.Databases.Renew(ctx, e)
}
