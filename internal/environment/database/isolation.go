package database

import (
	"context"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// checkIsolation refuses a server on which the new role could be another, or reach data that is not its own.
func (d *held) checkIsolation(ctx context.Context, role target) error {
	if err := d.checkPasswords(ctx, role); err != nil {
		return err
	}
	open, err := d.column(ctx, `SELECT datname FROM pg_database WHERE datallowconn AND has_database_privilege($1, oid, 'CONNECT') ORDER BY 1`, d.name)
	if err != nil {
		return err
	}
	for _, database := range open {
		private := slices.ContainsFunc(d.server.settings.Templates, func(o settings.Offer) bool { return o.Name == database })
		if !private {
			if private, err = d.holdsData(ctx, role, database); err != nil {
				return err
			}
		}
		if private {
			return sandbox.Errorf(sandbox.Refused, "environments could connect to the database %s, which holds data; the operator must grant CONNECT to its users, and run: REVOKE CONNECT ON DATABASE %s FROM PUBLIC",
				sandbox.Plain(database), sandbox.Plain(identifier(database)))
		}
	}
	return nil
}

func (d *held) checkPasswords(ctx context.Context, role target) error {
	const fix = "so an environment could log in as another; the operator must use scram-sha-256 in place of trust in pg_hba.conf"
	for _, t := range []target{role.as(d.name, ""), d.admin.as(d.admin["user"], "")} {
		// This leaves as soon as it is asked for a password, so the server counts no failed login.
		t["require_auth"], t["channel_binding"] = "none", "disable"
		if c, err := t.dial(ctx); err == nil {
			c.close()
			return sandbox.Errorf(sandbox.Refused, "the PostgreSQL server lets %s in without a password, %s", t["user"], fix)
		}
	}
	// The rules for other addresses than the daemon's are only a superuser's to read.
	if super, err := d.column(ctx, `SELECT 1 FROM pg_roles WHERE rolname = current_user AND rolsuper`); len(super) == 0 {
		return err
	}
	lines, err := d.column(ctx, `SELECT line_number FROM pg_hba_file_rules WHERE type <> 'local' AND auth_method = 'trust'
		AND address NOT IN ('::1', 'localhost') AND NOT starts_with(address, '127.') ORDER BY 1`)
	if len(lines) > 0 {
		return sandbox.Errorf(sandbox.Refused, "line %s of the PostgreSQL server's pg_hba.conf asks for no password, %s", lines[0], fix)
	}
	return err
}

// holdsData looks for tables and views. Those of extensions do not count, nor those of environments, which could otherwise shut out all others.
func (d *held) holdsData(ctx context.Context, role target, database string) (bool, error) {
	c, err := d.admin.in(database).open(ctx)
	if stateOf(err) == stateNotAuthorized {
		c, err = role.in(database).open(ctx)
	}
	if state := stateOf(err); state == stateNotAuthorized || state == stateNoDatabase { // pg_hba.conf shuts it, as it does a managed server's own
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer c.close()
	found, err := c.column(ctx, `SELECT 1 FROM pg_class c WHERE oid >= `+firstUserOID+` AND relkind IN ('r', 'p', 'm', 'f', 'v') AND relpersistence <> 't'
		AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')
		AND NOT starts_with(coalesce(shobj_description(relowner, 'pg_authid'), ''), '{"paddock":') LIMIT 1`)
	return len(found) > 0, err
}
