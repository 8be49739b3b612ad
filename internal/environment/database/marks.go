package database

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment"
)

const markVersion = 1

// Mark is the comment on an environment's role. Its database has the one that the role had at first.
type Mark struct {
	Version      int       `json:"paddock"`
	Installation string    `json:"installation"`
	Environment  string    `json:"environment"`
	ID           string    `json:"id,omitempty"`
	Expires      time.Time `json:"expires"`
	// Holds is empty until the database is whole, and again once its drop has begun.
	Holds string `json:"holds,omitempty"`
}

// What a database was given to hold.
const (
	holdsNothing  = "nothing"
	holdsDump     = "dump"
	holdsTemplate = "template"
)

// mayServe is false also if the code has since lost the trust for which it was given the data.
func (m Mark) mayServe(e environment.Environment) bool {
	return m.Holds == holdsNothing || !e.Fork && (m.Holds == holdsDump || m.Holds == holdsTemplate && e.Trusted)
}

func (m Mark) literal() string {
	text, _ := json.Marshal(m) // it fails only for a year beyond 9999
	return literal(string(text))
}

// markOf is nil unless comment is this installation's mark for that very name.
func (s *Server) markOf(name, comment string) *Mark {
	var m Mark
	if json.Unmarshal([]byte(comment), &m) != nil || m.Version != markVersion || m.Installation != s.installation || Name(m.Installation, m.Environment) != name {
		return nil
	}
	return &m
}

// Marks returns those of this installation.
func (s *Server) Marks(ctx context.Context) (marks []Mark, _ error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	admin, err := s.admin()
	if err != nil {
		return nil, err
	}
	c, err := admin.open(ctx)
	if err != nil {
		return nil, explain("list the databases", err)
	}
	defer c.close()
	rows, err := c.rows(ctx, `SELECT rolname, shobj_description(oid, 'pg_authid') FROM pg_roles WHERE starts_with(rolname, $1) ORDER BY 1`, s.prefix())
	for _, row := range rows {
		if m := s.markOf(row[0], row[1]); m != nil {
			marks = append(marks, *m)
		}
	}
	return marks, explain("list the databases", err)
}

func (s *Server) prefix() string { return Name(s.installation, "") }

// Identify returns the server's system identifier, and whether it has e's mark. An upgrade changes the first and keeps the second.
func (s *Server) Identify(ctx context.Context, e environment.Environment) (id string, has bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	admin, err := s.admin()
	if err != nil {
		return "", false, err
	}
	name := Name(s.installation, e.Name)
	c, err := admin.open(ctx)
	if err != nil {
		return "", false, explain("look for the database "+name, err)
	}
	defer c.close()
	ids, err := c.column(ctx, `SELECT system_identifier FROM pg_control_system()`)
	if stateOf(err) == stateNoPrivilege { // a managed server may keep that to itself
		ids, err = []string{admin["host"] + ":" + admin["port"]}, nil
	}
	comments, roleErr := c.column(ctx, `SELECT shobj_description(oid, 'pg_authid') FROM pg_roles WHERE rolname = $1`, name)
	if err = cmp.Or(err, roleErr); err != nil {
		return "", false, explain("look for the database "+name, err)
	}
	m := s.markOf(name, cmp.Or(comments...))
	return cmp.Or(ids...), m != nil && m.ID == e.ID, nil
}
