package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// held is one environment's database and role, which nobody else changes until its session is closed.
type held struct {
	session
	server *Server
	admin  target
	name   string
	// mark is nil unless the role exists and is this installation's. exists is whether that role's database does.
	mark   *Mark
	exists bool
	// foreign is set if a role or a database that is somebody else's has the name.
	foreign bool
}

func (s *Server) take(ctx context.Context, name string) (*held, error) {
	admin, err := s.admin()
	if err != nil {
		return nil, err
	}
	d := &held{server: s, admin: admin, name: Name(s.installation, name)}
	if d.session, err = admin.open(ctx); err != nil {
		return nil, err
	}
	var major int
	if _, _ = fmt.Sscanf(d.ParameterStatus("server_version"), "%d", &major); major < minVersion {
		err = sandbox.Errorf(sandbox.Unsupported, "the server is PostgreSQL %.40q; environments need %d or later", d.ParameterStatus("server_version"), minVersion)
	} else if err = d.lock(ctx); err == nil {
		err = d.look(ctx)
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

// lockClass is the first half of the key of Paddock's advisory locks.
const lockClass = "1885430884"

func lockKey(name string) string { return strconv.Itoa(int(crc32.ChecksumIEEE([]byte(name)) >> 1)) }

func (d *held) lock(ctx context.Context) error {
	key := lockKey(d.name)
	for {
		got, err := d.column(ctx, `SELECT pg_try_advisory_lock($1::int, $2::int)`, lockClass, key)
		if err != nil || got[0] == "t" {
			return err
		}
		// Any role that may connect here can take any lock. An environment must not outlive its end by that.
		_, err = d.rows(ctx, `SELECT pg_terminate_backend(pid) FROM pg_locks l JOIN pg_stat_activity a USING (pid)
			WHERE locktype = 'advisory' AND classid = $1 AND objid = $2 AND a.datname = current_database() AND starts_with(usename, $3) AND usename <> current_user`,
			lockClass, key, d.server.prefix())
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("another session is working on it: %w", ctx.Err())
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (d *held) look(ctx context.Context) error {
	role, err := d.column(ctx, `SELECT shobj_description(oid, 'pg_authid') FROM pg_roles WHERE rolname = $1`, d.name)
	if err != nil {
		return err
	} else if len(role) > 0 {
		d.mark = d.server.markOf(d.name, role[0])
	}
	// One that is not yet marked has never been open.
	database, err := d.rows(ctx, `SELECT shobj_description(oid, 'pg_database'), NOT datallowconn AND pg_has_role(datdba, 'USAGE') FROM pg_database WHERE datname = $1`, d.name)
	if len(database) > 0 && d.mark != nil {
		d.exists = d.server.markOf(d.name, database[0][0]) != nil || database[0][0] == "" && database[0][1] == "t"
	}
	d.foreign = len(role) > 0 && d.mark == nil || len(database) > 0 && !d.exists
	return err
}

func (d *held) markRole() string {
	return "COMMENT ON ROLE " + identifier(d.name) + " IS " + d.mark.literal()
}

func (d *held) loginOptions(password string) (string, error) {
	secret, err := verifier(password)
	return fmt.Sprintf(" LOGIN CONNECTION LIMIT %d PASSWORD %s", d.server.settings.Connections, literal(secret)), err
}

// renew also takes back a password that the role has changed.
func (d *held) renew(ctx context.Context, password string) error {
	options, err := d.loginOptions(password)
	if err != nil {
		return err
	}
	return d.exec(ctx, "ALTER ROLE "+identifier(d.name)+options, d.markRole())
}

func (d *held) remake(ctx context.Context, e environment.Environment, password string, files *buildfiles.Files) error {
	if d.mark != nil {
		if err := d.drop(ctx); err != nil {
			return err
		}
	}
	options, err := d.loginOptions(password)
	if err != nil {
		return err
	}
	d.mark = &Mark{Version: markVersion, Installation: d.server.installation, Environment: e.Name, ID: e.ID, Expires: e.ExpiresAt.UTC()}
	// As a member of the role, an administrator who is no superuser can end its sessions and give it objects.
	name, seed, role := identifier(d.name), seedOf(e), d.admin.as(d.name, password)
	if err := d.exec(ctx, "CREATE ROLE "+name+options, "GRANT "+name+" TO CURRENT_USER", d.markRole()); err != nil {
		return err
	} else if err := d.checkIsolation(ctx, role); err != nil {
		return errors.Join(err, d.drop(ctx))
	} else if err := d.create(ctx, seed.Template); err != nil {
		return err
	} else if err := d.handOver(ctx, seed.Template); err != nil {
		return err
	} else if err := d.exec(ctx, "GRANT CONNECT, CREATE, TEMPORARY ON DATABASE "+name+" TO "+name); err != nil {
		return err
	}
	switch d.mark.Holds = holdsNothing; {
	case seed.Template != "":
		d.mark.Holds = holdsTemplate
	case seed.Dump != "":
		if err := restore(ctx, role.in(d.name), files, seed.Dump); err != nil {
			return err
		}
		d.mark.Holds = holdsDump
	}
	return d.exec(ctx, d.markRole())
}

// create opens the database in the transaction that takes PUBLIC's rights away.
func (d *held) create(ctx context.Context, template string) error {
	name := identifier(d.name)
	err := d.exec(ctx, "CREATE DATABASE "+name+" ALLOW_CONNECTIONS false TEMPLATE "+identifier(cmp.Or(template, "template0")))
	switch state := stateOf(err); {
	case template != "" && state == stateNoDatabase:
		return sandbox.NotFound.At("database.template", "the PostgreSQL server has no database %s; ask the operator to create it", template)
	case template != "" && state == stateInUse:
		return sandbox.Unavailable.At("database.template", "the template %s cannot be copied while it has a session; end that, and try again", template)
	case template != "" && state == stateNoPrivilege:
		return sandbox.Refused.At("database.template", "%v; the operator can allow it with: ALTER DATABASE %s IS_TEMPLATE true", err, identifier(template))
	case err != nil:
		return err
	}
	return d.exec(ctx, "REVOKE ALL ON DATABASE "+name+" FROM PUBLIC", "COMMENT ON DATABASE "+name+" IS "+d.mark.literal(), "ALTER DATABASE "+name+" ALLOW_CONNECTIONS true")
}

func (d *held) drop(ctx context.Context) error {
	name := identifier(d.name)
	d.mark.Holds = ""
	// An administrator who has replaced another is not yet a member.
	if outside, err := d.column(ctx, `SELECT 1 WHERE NOT pg_has_role($1, 'USAGE')`, d.name); err != nil {
		return err
	} else if len(outside) > 0 {
		if err := d.exec(ctx, "GRANT "+name+" TO CURRENT_USER"); err != nil {
			return err
		}
	}
	// A session can hold the role's own row, by a change of password that it does not commit.
	if err := d.endSessions(ctx); err != nil {
		return err
	} else if err := d.exec(ctx, "ALTER ROLE "+name+" NOLOGIN", d.markRole()); err != nil {
		return err
	} else if err := d.endSessions(ctx); err != nil {
		return err
	}
	if d.exists {
		if err := d.dropDatabase(ctx); err != nil {
			return err
		}
	}
	if err := d.dropStrays(ctx); err != nil {
		return err
	}
	return d.exec(ctx, "DROP ROLE "+name)
}

// dropDatabase falls back on the plain form, as some versions do not let a mere owner force autovacuum out.
func (d *held) dropDatabase(ctx context.Context) error {
	statement := "DROP DATABASE IF EXISTS " + identifier(d.name)
	err := d.exec(ctx, statement+" WITH (FORCE)")
	if stateOf(err) == stateNoPrivilege {
		err = d.exec(ctx, statement)
	}
	d.exists = err != nil
	return err
}

func (d *held) endSessions(ctx context.Context) error {
	_, err := d.rows(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1`, d.name)
	return err
}

// dropStrays removes what the role has made in databases that are open to all, such as a large object in postgres.
func (d *held) dropStrays(ctx context.Context) error {
	databases, err := d.column(ctx, `SELECT DISTINCT coalesce(datname, current_database()) FROM pg_shdepend s LEFT JOIN pg_database d ON d.oid = s.dbid
		WHERE refclassid = 'pg_authid'::regclass AND refobjid = (SELECT oid FROM pg_roles WHERE rolname = $1)`, d.name)
	if err != nil {
		return err
	}
	for _, database := range databases {
		c, err := d.admin.in(database).open(ctx)
		if err != nil {
			return err
		}
		err = c.exec(ctx, "DROP OWNED BY "+identifier(d.name))
		if c.close(); err != nil {
			return fmt.Errorf("drop what its role has in %s: %w", database, err)
		}
	}
	return nil
}
