package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	maxURLBytes = 16 << 10
	// maxMessageBytes bounds a row that a dump can have the server send.
	maxMessageBytes = 16 << 20
	// minVersion is the first that can end a database's sessions as it drops it.
	minVersion = 13
)

// urlKeys are what the administrator's URL may have after its question mark.
var urlKeys = []string{"sslmode", "sslrootcert", "sslcert", "sslkey", "channel_binding"}

// target has libpq's keywords for a connection.
type target map[string]string

// admin reads the URL anew, so that its password can be rotated. No error repeats it.
func (s *Server) admin() (target, error) {
	f, err := os.Open(s.settings.URLFile)
	if err != nil {
		return nil, sandbox.Errorf(sandbox.Unavailable, "read database.url_file: %v", err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxURLBytes+1))
	if err != nil {
		return nil, sandbox.Errorf(sandbox.Unavailable, "read database.url_file: %v", err)
	}
	t, err := parseURL(string(text))
	if err != nil {
		return nil, sandbox.Errorf(sandbox.Unavailable, "%s: %v", s.settings.URLFile, err)
	}
	return t, nil
}

func parseURL(text string) (target, error) {
	malformed := errors.New("write one URL, as in postgresql://USER:PASSWORD@HOST:5432/postgres, with %-escapes for the password's punctuation")
	u, err := url.Parse(strings.TrimSpace(strings.TrimPrefix(text, byteOrderMark)))
	if err != nil || len(text) > maxURLBytes || u.Scheme != "postgres" && u.Scheme != "postgresql" ||
		u.Hostname() == "" || strings.Contains(u.Host, ",") || u.User.Username() == "" || u.Fragment != "" {
		return nil, malformed
	}
	query, err := url.ParseQuery(u.RawQuery)
	port, badPort := strconv.ParseUint(cmp.Or(u.Port(), "5432"), 10, 16)
	if err != nil || badPort != nil || port == 0 {
		return nil, malformed
	}
	// pgconn would take each that is left out from a PG variable, or from a file in the home directory.
	t := target{
		"host": u.Hostname(), "port": strconv.FormatUint(port, 10), "user": u.User.Username(), "dbname": cmp.Or(strings.TrimPrefix(u.Path, "/"), "postgres"),
		"passfile": os.DevNull, "connect_timeout": "15", "target_session_attrs": "any", "require_auth": "", "channel_binding": "prefer",
		"sslmode": "prefer", "sslrootcert": "", "sslcert": "", "sslkey": "", "sslpassword": "", "sslcertmode": "allow", "sslsni": "1", "sslnegotiation": "postgres",
		"min_protocol_version": "3.0", "max_protocol_version": "3.0",
	}
	t["password"], _ = u.User.Password()
	for key := range query {
		if !slices.Contains(urlKeys, key) {
			return nil, fmt.Errorf("the URL has a parameter that is not supported; keep only %s", strings.Join(urlKeys, ", "))
		}
		t[key] = query.Get(key)
	}
	return t, nil
}

// in is the same login to another database.
func (t target) in(database string) target {
	t = maps.Clone(t)
	t["dbname"] = database
	return t
}

// as is another role's login, without the administrator's certificate.
func (t target) as(user, password string) target {
	t = maps.Clone(t)
	t["user"], t["password"], t["sslcert"], t["sslkey"] = user, password, "", ""
	return t
}

func (t target) config() (*pgconn.Config, error) {
	// PGSERVICE cannot be overridden by nothing, only by a service that says nothing.
	if os.Getenv("PGSERVICE") != "" {
		f, err := os.CreateTemp("", "paddock-service-")
		if err != nil {
			return nil, err
		}
		defer os.Remove(f.Name()) //nolint:errcheck // It holds one word.
		_, err = f.WriteString("[none]\n")
		if err := errors.Join(err, f.Close()); err != nil {
			return nil, err
		}
		t = maps.Clone(t)
		t["service"], t["servicefile"] = "none", f.Name()
	}
	var text strings.Builder
	for key, value := range t {
		if key != "password" { // an error would repeat it
			fmt.Fprintf(&text, "%s='%s' ", key, strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value))
		}
	}
	config, err := pgconn.ParseConfig(text.String())
	if err != nil {
		return nil, fmt.Errorf("database.url_file: %w", cmp.Or(errors.Unwrap(err), err))
	}
	config.Password, config.MaxProtocolMessageBodyLen = t["password"], maxMessageBytes
	config.RuntimeParams = map[string]string{"application_name": "paddock", "client_encoding": "UTF8"}
	return config, nil
}

// session is a connection that runs Paddock's own statements.
type session struct{ *pgconn.PgConn }

func (t target) dial(ctx context.Context) (session, error) {
	config, err := t.config()
	if err != nil {
		return session{}, err
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	return session{conn}, err
}

// open is dial for a session in which nothing that an environment has defined can stand in for the catalog's.
func (t target) open(ctx context.Context) (session, error) {
	c, err := t.dial(ctx)
	if err != nil {
		return c, err
	} else if err = c.exec(ctx, "SET search_path = pg_catalog, pg_temp", "SET lock_timeout = '30s'"); err != nil {
		c.close()
	}
	return c, err
}

func (c session) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if c.IsClosed() { // by a context's end, after which pgconn tells the server to stop
		select {
		case <-c.CleanupDone():
		case <-ctx.Done():
		}
	}
	_ = c.Close(ctx) // all its work has been answered
}

// exec runs statements as one transaction.
func (c session) exec(ctx context.Context, statements ...string) error {
	return c.Exec(ctx, strings.Join(statements, ";\n")).Close()
}

// rows has NULL as "", and booleans as t and f.
func (c session) rows(ctx context.Context, query string, args ...string) (rows [][]string, _ error) {
	params := make([][]byte, len(args))
	for i, arg := range args {
		params[i] = []byte(arg)
	}
	result := c.ExecParams(ctx, query, params, nil, nil, nil)
	for result.NextRow() {
		var row []string
		for _, value := range result.Values() {
			row = append(row, string(value))
		}
		rows = append(rows, row)
	}
	_, err := result.Close()
	return rows, err
}

// column is the first of rows.
func (c session) column(ctx context.Context, query string, args ...string) (values []string, _ error) {
	rows, err := c.rows(ctx, query, args...)
	for _, row := range rows {
		values = append(values, row[0])
	}
	return values, err
}

func identifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// literal means the same whatever standard_conforming_strings is.
func literal(text string) string {
	return `E'` + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + `'`
}

// The SQLSTATEs that are told apart.
const (
	stateNotAuthorized = "28000"
	stateNoDatabase    = "3D000"
	stateNoPrivilege   = "42501"
	stateInUse         = "55006"
)

func stateOf(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// explain gives a class to an error that has none.
func explain(doing string, err error) error {
	switch {
	case err == nil || sandbox.CodeOf(err) != sandbox.Internal:
		return err
	case errors.Is(err, context.Canceled):
		return fmt.Errorf("%s: %w", doing, err)
	case stateOf(err) == stateNoPrivilege:
		return sandbox.Errorf(sandbox.Refused, "%s: %s; the role in database.url_file needs CREATEDB, CREATEROLE and INHERIT", doing, sandbox.Plain(err.Error()))
	}
	return sandbox.Errorf(sandbox.Unavailable, "%s: %.1000s", doing, sandbox.Plain(err.Error()))
}
