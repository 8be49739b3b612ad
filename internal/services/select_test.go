package services

import (
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestSelectTakesWhatRunsAndItsFindings(t *testing.T) {
	started := map[string]sandbox.Condition{"db": sandbox.ServiceStarted, "tracer": sandbox.ServiceStarted}
	p := Project{Findings: []Finding{{Property: "all"}, {Property: "of tracer", Service: "tracer"}}, Services: []Service{
		{Service: sandbox.Service{Name: "db"}, Profiles: []string{"data"}},
		{Service: sandbox.Service{Name: "tracer"}, Profiles: []string{"debug"}},
		{Service: sandbox.Service{Name: "app", After: started}, Optional: []string{"tracer"}},
		{Service: sandbox.Service{Name: "mail"}},
	}}
	for _, c := range []struct {
		run, profiles []string
		want          string
	}{
		{nil, nil, "db app mail"}, {[]string{}, nil, "db app"}, {[]string{"tracer"}, nil, "db tracer app"}, {nil, []string{"debug"}, "db tracer app mail"},
	} {
		p.Profiles = c.profiles
		got, err := p.Select("app", c.run)
		var names []string
		for _, s := range got.Services {
			names = append(names, s.Name)
		}
		if err != nil || strings.Join(names, " ") != c.want {
			t.Fatalf("%+v: got %q, %v", c, names, err)
		}
		_, awaited := got.Services[slices.Index(names, "app")].After["tracer"]
		if runs := slices.Contains(names, "tracer"); awaited != runs || (len(got.Findings) == 2) != runs {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
	if _, err := p.Select("ap", nil); sandbox.CodeOf(err) != sandbox.Invalid || !strings.Contains(err.Error(), `"app"`) {
		t.Errorf("got %v", err)
	}
}
