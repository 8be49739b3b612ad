package api

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/manager"
)

// None of these sandboxes runs a command, so nothing connects.

func (s service) refuses(line, body string, status int, words string) {
	s.Helper()
	if a := s.call(line, body); a.status != status || !strings.Contains(a.body, words) || strings.Contains(a.body, "hunter2") {
		s.Errorf("%s %s: got %d %s, want %d and %q", line, body, a.status, a.body, status, words)
	}
}

func (s service) created(body string) client.Sandbox {
	s.Helper()
	return decode[client.Sandbox](s, s.call("POST /v1/sandboxes", body), http.StatusCreated)
}

func TestRulesAreUnderstoodOrRefused(t *testing.T) {
	s := newService(t)
	s.needGVisor()
	for body, words := range map[string]string{
		`{"allow": ["*example.com"]}`:                                                               "*.example.com",
		`{"allow": ["localhost:5432"]}`:                                                             "host.paddock.internal:5432",
		`{"allow": ["169.254.169.254"]}`:                                                            "metadata",
		`{"add_hosts": {"db": "169.254.169.254"}}`:                                                  "metadata",
		`{"add_hosts": {"db": "10.0.0.1", "DB.": "10.0.0.2"}}`:                                      "two addresses",
		`{"secrets": [{"name": "T", "value": "hunter2"}]}`:                                          "one host",
		`{"secrets": [{"name": "T=hunter2", "host": "example.com"}]}`:                               "name",
		`{"secrets": [{"name": "T", "host": "http://example.com", "value": "hunter2"}]}`:            "TLS",
		`{"secrets": [{"name": "T", "host": "host.paddock.internal", "value": "hunter2"}]}`:         "port",
		`{"secrets": [{"name": "T", "host": "example.com", "value": "hunter2\nHost: x"}]}`:          "one line",
		`{"secrets": [{"name": "T", "host": "example.com", "value": "hunter2"}], "env": {"T": ""}}`: "both",
	} {
		s.refuses("POST /v1/sandboxes", body, http.StatusUnprocessableEntity, words)
	}
	s.refuses("POST /v1/sandboxes", `{"secrets": [{"name": "T", "host": "example.com", "value": "hunter2", "extra": 1}]}`, http.StatusUnprocessableEntity, "extra")

	box := s.created(`{"name": "box", "allow": ["HTTPS://Example.COM./docs", "example.com", "@NPM", "get api.example.com/v1/*"], "secrets": [
		{"name": "A", "host": "api.example.com", "value": "hunter2"}, {"name": "B", "host": "https://Other.example.com:8443/", "value": "hunter2"}]}`)
	if got, want := strings.Join(box.Allow, "|"), "example.com|@npm|GET api.example.com/v1/*|other.example.com:8443"; got != want || !strings.Contains(fmt.Sprint(box.Notices), "whole host") {
		t.Errorf("got %s and %q, want %s", got, box.Notices, want)
	}
	s.refuses("POST /v1/sandboxes/box/egress/revoke", `{"rules": ["example.com", "registry.npmjs.org"]}`, http.StatusNotFound, "@npm")
	s.refuses("POST /v1/sandboxes/box/egress/allow", `{"rules": ["*.com"]}`, http.StatusOK, "narrows nothing")
	s.refuses("POST /v1/sandboxes/box/egress/revoke", `{"rules": ["example.com"]}`, http.StatusOK, "*.com still allows")
	s.refuses("GET /v1/audit", "", http.StatusOK, "egress.revoke")
}

func TestAKeyNeedsAGrantForWhatIsNotPublic(t *testing.T) {
	s := newService(t)
	s.needGVisor()
	plain, granted := s.as(client.KeyRequest{Name: "plain"}), s.as(client.KeyRequest{Name: "granted", Grants: []string{"host_network"}})
	box := plain.created(`{"name": "box", "allow": ["*", "0.0.0.0/0:443"]}`)
	for _, rule := range []string{"host.paddock.internal:80", "10.0.0.0/8", "127.0.0.1:22", "[::ffff:192.168.0.1]:80", "[fd00::1]:80"} {
		plain.refuses("POST /v1/sandboxes", `{"allow": ["`+rule+`"]}`, http.StatusForbidden, "host_network")
		plain.refuses("POST /v1/sandboxes/box/egress/allow", `{"rules": ["`+rule+`"]}`, http.StatusForbidden, "host_network")
	}
	plain.refuses("POST /v1/sandboxes", `{"add_hosts": {"example.com": "127.0.0.1"}}`, http.StatusForbidden, "host_network")
	plain.refuses("POST /v1/sandboxes", `{"secrets": [{"name": "T", "host": "host.paddock.internal:22", "value": "hunter2"}]}`, http.StatusForbidden, "host_network")

	s.refuses("POST /v1/sandboxes/"+box.ID+"/egress/allow", `{"rules": ["10.0.0.1:80"]}`, http.StatusOK, "10.0.0.1:80")
	plain.refuses("GET /v1/sandboxes/box/files/list?path=.", "", http.StatusOK, "")
	granted.refuses("POST /v1/sandboxes/box/egress/allow", `{"rules": ["10.0.0.2:80"]}`, http.StatusOK, "10.0.0.2:80")
	plain.refuses("GET /v1/sandboxes/box/files/list?path=.", "", http.StatusForbidden, "host_network")
}

func TestTheCeilingBindsEveryCaller(t *testing.T) {
	rules, _, err := egress.ParseRules([]string{"*.example.com", "@npm"})
	s := newServiceWith(t, manager.Config{Egress: manager.EgressConfig{Ceiling: egress.NewCeiling(rules)}})
	s.must(err)
	s.needGVisor()
	for _, body := range []string{
		`{"allow": ["*"]}`, `{"allow": ["a.example.com:22"]}`, `{"allow": ["@pypi"]}`, onHost,
		`{"allow": ["a.example.com"], "add_hosts": {"a.example.com": "10.0.0.1"}}`, `{"secrets": [{"name": "T", "host": "example.org", "value": "hunter2"}]}`,
	} {
		s.refuses("POST /v1/sandboxes", body, http.StatusForbidden, "ceiling")
	}
	s.created(`{"name": "box", "allow": ["a.example.com", "@npm"]}`)
	s.refuses("POST /v1/sandboxes/box/egress/allow", `{"rules": ["b.example.com", "example.org"]}`, http.StatusForbidden, "ceiling")
	if now := decode[client.Egress](s, s.call("GET /v1/sandboxes/box/egress", ""), http.StatusOK); len(now.Allow) != 2 {
		t.Errorf("a refused change left %q", now.Allow)
	}
}

func TestAStoredSecretStaysWithItsHostsAndProject(t *testing.T) {
	s := newService(t)
	s.needGVisor()
	ours, theirs := s.as(client.KeyRequest{Name: "ours"}), s.as(client.KeyRequest{Name: "theirs", Project: "other"})
	ours.refuses("PUT /v1/secrets/T", `{"hosts": ["API.example.com", "git.example.com/acme/app"], "value": "hunter2\r\n"}`, http.StatusOK, "git.example.com/acme/app.git")
	use := func(host string) string { return `{"secrets": [{"name": "T", "host": "` + host + `"}]}` }
	for _, host := range []string{"example.org", "git.example.com/acme/other"} {
		ours.refuses("POST /v1/sandboxes", use(host), http.StatusForbidden, "is bound to")
	}
	theirs.refuses("POST /v1/sandboxes", use("api.example.com"), http.StatusNotFound, "has no value")
	if box := ours.created(use("git.example.com")); len(box.Secrets) != 1 || box.Secrets[0].Host != "git.example.com/acme/app.git" || !box.Secrets[0].Stored {
		t.Errorf("got %+v", box.Secrets)
	}
	s.refuses("GET /v1/secrets?project=default", "", http.StatusOK, `"T"`)
	s.refuses("GET /v1/audit", "", http.StatusOK, "secret.set")
}
