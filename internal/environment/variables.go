package environment

import (
	"net"
	"net/url"
	"strconv"
)

// Variables are what each process of an application is told. login is nil if it has no database.
func Variables(name, address string, login *Login) map[string]string {
	variables := map[string]string{"PADDOCK_ENVIRONMENT": name, "PADDOCK_ENVIRONMENT_URL": address}
	if login != nil {
		variables["DATABASE_URL"] = login.URL()
		variables["PGHOST"], variables["PGPORT"] = login.Host, strconv.Itoa(login.Port)
		variables["PGUSER"], variables["PGPASSWORD"] = login.User, login.Password
		variables["PGDATABASE"], variables["PGSSLMODE"] = login.Database, login.SSLMode
	}
	return variables
}

// URL has all of the login, its password too.
func (l Login) URL() string {
	u := url.URL{Scheme: "postgresql", User: url.UserPassword(l.User, l.Password), Host: net.JoinHostPort(l.Host, strconv.Itoa(l.Port)), Path: "/" + l.Database}
	if l.SSLMode != "" {
		u.RawQuery = url.Values{"sslmode": {l.SSLMode}}.Encode()
	}
	return u.String()
}
