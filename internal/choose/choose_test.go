package choose

import (
	"errors"
	"flag"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// The cases are the same on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestNeverWeakerThanAskedAndNeverDearerThanNeeded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var candidates []Candidate
		isolation := make(map[string]sandbox.Isolation) // of those that work
		for _, name := range []string{"a", "b", "c", "d"} {
			c := Candidate{Name: name, Isolation: sandbox.Isolation(rapid.IntRange(0, 2).Draw(t, "isolation")), Probe: func() error { return errors.New("broken") }}
			if rapid.Bool().Draw(t, "works") {
				c.Probe, isolation[name] = func() error { return nil }, c.Isolation
			}
			candidates = append(candidates, c)
		}
		for _, named := range []string{"", "a", "d", "unknown"} {
			for trusted, floor := range map[bool]sandbox.Isolation{false: sandbox.OwnKernel, true: sandbox.SharedKernel} {
				if trusted && named != "" {
					floor = sandbox.NoIsolation
				}
				want := ""
				for _, c := range candidates {
					level, works := isolation[c.Name]
					if works && level >= floor && (named == "" || named == c.Name) && (want == "" || level < isolation[want]) {
						want = c.Name
					}
				}
				if got, err := Boundary(candidates, named, trusted); got.Name != want || (err == nil) != (want != "") {
					t.Fatalf("named %q, trusted %v: got %q, %v; want %q", named, trusted, got.Name, err, want)
				}
			}
		}
	})
}

func TestTheCallerIsToldWhy(t *testing.T) {
	for _, c := range []struct {
		named   string
		trusted bool
		broken  []string
		code    sandbox.Code
		text    string
	}{
		{},
		{trusted: true, broken: []string{"gvisor"}},
		{trusted: true, broken: []string{"container"}, text: "install container"},
		{trusted: true, broken: []string{"container", "gvisor"}, code: sandbox.Unsupported, text: "install container"},
		{broken: []string{"gvisor"}, code: sandbox.Unsupported, text: "install gvisor"},
		{named: "host", trusted: true, text: "isolates nothing"},
		{named: "container", broken: []string{"container"}, code: sandbox.Refused, text: "--trusted"},
		{named: "docker", code: sandbox.Invalid, text: "host, container, gvisor"},
	} {
		var candidates []Candidate
		for name, level := range map[string]sandbox.Isolation{"host": sandbox.NoIsolation, "container": sandbox.SharedKernel, "gvisor": sandbox.OwnKernel} {
			candidates = append(candidates, Candidate{Name: name, Isolation: level, Probe: func() error {
				if slices.Contains(c.broken, name) {
					return sandbox.Errorf(sandbox.Unsupported, "install %s", name)
				}
				return nil
			}})
		}
		choice, err := Boundary(candidates, c.named, c.trusted)
		code, text := sandbox.Code(""), choice.Notice
		if err != nil {
			code, text = sandbox.CodeOf(err), err.Error()
		}
		if code != c.code || !strings.Contains(text, c.text) || (text == "") != (c.text == "") {
			t.Errorf("%+v: got %q, %q", c, code, text)
		}
	}
	if _, err := Boundary(nil, "", true); sandbox.CodeOf(err) != sandbox.Unsupported {
		t.Errorf("with no candidates: got %v", err)
	}
}
