package environment

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var label = regexp.MustCompile(`^[a-z]([-a-z0-9]*[a-z0-9])?$`)

func checkName(t interface{ Fatalf(string, ...any) }, id Identity) {
	if name := id.Name(); !label.MatchString(name) || len(name) > MaxName || strings.Contains(name, SubdomainMark) {
		t.Fatalf("%+v is named %q", id, name)
	}
}

func TestAnyBranchHasAValidNameOfItsOwn(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[aA1/_.-]{0,6}`), rapid.StringMatching(`a{40}[ab]`))
	identity := rapid.Custom(func(t *rapid.T) Identity {
		return Identity{"web", text.Draw(t, "app"), text.Draw(t, "branch"), rapid.IntRange(0, 2).Draw(t, "pull request")}
	})
	rapid.Check(t, func(t *rapid.T) {
		a, b := identity.Draw(t, "a"), identity.Draw(t, "b")
		if checkName(t, a); a.Same(b) != (a.Name() == b.Name()) {
			t.Fatalf("%+v is named %s, and %+v %s", a, a.Name(), b, b.Name())
		}
	})
}

// Stored environments are found again by these.
func TestNamesStayAsTheyAre(t *testing.T) {
	for want, id := range map[string]Identity{
		"shop-feat-login-zm5it4lq4s": {Project: "web", App: "team/shop", Branch: "feat/Login"},
		"shop-pr-12-7x3bbz6gx6":      {Project: "web", App: "team/shop", Branch: "any", PullRequest: 12},
	} {
		if got := id.Name(); got != want {
			t.Errorf("%+v is named %s, not %s", id, got, want)
		}
	}
}

func FuzzName(f *testing.F) {
	f.Add("shop", "feat/ünï--code", 0)
	f.Fuzz(func(t *testing.T, app, branch string, pull int) { checkName(t, Identity{"web", app, branch, pull}) })
}
