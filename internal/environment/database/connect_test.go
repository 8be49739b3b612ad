package database

import (
	"strings"
	"testing"
)

func TestNoVariableOfTheDaemonIsRead(t *testing.T) {
	for _, name := range strings.Fields(`HOST PORT DATABASE USER PASSWORD PASSFILE APPNAME CONNECT_TIMEOUT SSLMODE SSLKEY SSLCERT SSLCERTMODE SSLSNI SSLROOTCERT SSLPASSWORD
		SSLNEGOTIATION TARGETSESSIONATTRS SERVICE SERVICEFILE TZ OPTIONS MINPROTOCOLVERSION MAXPROTOCOLVERSION CHANNELBINDING REQUIREAUTH`) {
		t.Setenv("PG"+name, "leak")
	}
	admin, err := parseURL("postgres://admin@db.example.net\r\n")
	if err != nil {
		t.Fatal(err)
	}
	c, err := admin.config()
	if err != nil {
		t.Fatal(err)
	}
	if c.Host != "db.example.net" || c.Port != 5432 || c.User != "admin" || c.Password != "" || c.Database != "postgres" || len(c.RuntimeParams) != 2 || c.RequireAuth != "" {
		t.Errorf("%+v", c)
	}
}

func TestNoErrorRepeatsThePassword(t *testing.T) {
	for _, url := range []string{
		"", "host=db password=hunter2", "mysql://a:hunter2@db", "postgres://a:hunter2@", "postgres://a:hunter2/x@db", "postgres://a:1#hunter2@db", "postgres://a:hunter2@db:99999",
		"postgres://a:hunter2@one,two", "postgres://a@db?password=hunter2", "postgres://a:hunter2@db?sslmode=never", "postgres://a:hunter2@db?sslrootcert=/absent",
	} {
		admin, err := parseURL(url)
		if err == nil {
			_, err = admin.config()
		}
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}
