package local

import (
	"net/netip"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestIdleFollowsTheHours(t *testing.T) {
	monday := time.Date(2026, time.June, 1, 12, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		idle float64
		at   time.Time
		want time.Duration
	}{
		{3600, monday, time.Hour}, {3600, monday.Add(8 * time.Hour), environment.OffHoursIdle}, {10, monday.Add(8 * time.Hour), 10 * time.Second},
		{environment.Never, monday, sandbox.MaxLifetime}, {environment.Never, monday.AddDate(0, 0, -1), environment.OffHoursIdle},
	} {
		if got := (record{IdleSeconds: c.idle, Awake: "Mon-Fri 08:00-19:00"}).idleAt(c.at); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestRoutesOfACommand(t *testing.T) {
	p := &plan{request: sandbox.Request{Env: map[string]string{"PORT": "3000"}, Application: &sandbox.Application{Env: map[string]string{}}}}
	p.Spec.Routes = []environment.Route{{Service: "api", Port: 80, Path: "/api/"}, {Port: 4000, Path: "/api/v2"}, {Port: 5000, Subdomain: "admin"}}
	p.planRun(false)
	for request, want := range map[[2]string]int{
		{"", "/api"}: 3000, {"", "/api/v22"}: 3000, {"", "/api/v2/a"}: 4000, {"admin", "/api"}: 5000, {"", "/apiary"}: 0, {"other", "/"}: 0,
	} {
		if r, found := match(p.routes, request[0], request[1]); r.Port != want || found != (want != 0) {
			t.Errorf("%q goes to %+v", request, r)
		}
	}
	if got := entrance(p.routes); got.Path != "/api" || p.request.Application.Env["PORT"] != "3000" {
		t.Errorf("the URL leads to %+v, with %v", got, p.request.Application.Env)
	}
}

func TestAnAddressGetsAName(t *testing.T) {
	for _, address := range []string{"127.0.0.9", "10.2.0.5", "::1"} {
		got, err := endpointOf(t.Context(), environment.Login{Host: address, Port: 5433})
		if want := (sandbox.Endpoint{Name: databaseName, Port: 5433, Addr: netip.MustParseAddr(address)}); got != want || err != nil {
			t.Errorf("got %+v and %v, want %+v", got, err, want)
		}
	}
}
