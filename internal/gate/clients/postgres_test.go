package clients_test

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv/postgres"
)

// startPostgres starts a real server, whose user app has the token as its password.
func startPostgres(t *testing.T, ca authority, name string) *postgres.Server {
	cert, err := ca.Issue(name)
	must(t, err)
	return postgres.Start(t, postgres.Options{User: "app", Password: token, Certificate: cert})
}

func (s *servers) accepted(t *testing.T) int {
	if s.postgres == nil { // the host has none
		return s.Accepted()
	}
	return s.Accepted() + strings.Count(s.postgres.Log(t), "connection received")
}
