package assemble

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestComposeServices(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.push("base", nil)
	w.push("db", func(c *v1.Config) {
		c.Entrypoint, c.Cmd, c.User, c.ExposedPorts = []string{"entry"}, []string{"postgres"}, "app", map[string]struct{}{"5432/tcp": {}}
		c.Healthcheck = &v1.HealthConfig{Test: []string{"CMD-SHELL", "ready"}, Retries: 9}
	})
	const file = `
services:
  app:
    image: REGISTRY/base
    command: sleep infinity
    environment: {FROM: compose, BEATEN: compose}
    volumes: ["../..:/workspaces"]
    network_mode: service:db
    depends_on: {db: {condition: service_healthy}}
  db:
    image: REGISTRY/db
    command: [postgres, -F]
    environment: {PASSWORD: "${PASSWORD}"}
    healthcheck: {interval: 1s}
    volumes: ["../seed.sql:/init/seed.sql", "data:/var/data"]
  tools: {image: REGISTRY/absent, profiles: [extra], privileged: true}
volumes: {data: {}}
`
	w.write("seed.sql", "select 1", ".devcontainer/compose.yml", file, devcontainerFile, `{"dockerComposeFile": "compose.yml", "service": "app",
		"workspaceFolder": "/workspaces/${localWorkspaceFolderBasename}", "containerEnv": {"BEATEN": "file"}, "forwardPorts": ["db:5432"]}`)
	plan, err := w.assemble(map[string]string{"PASSWORD": "pw"}, "env:PASSWORD")
	w.must(err)
	if len(plan.Services) != 1 {
		t.Fatalf("got %+v", plan.Services)
	}
	app, db := plan.Boot, plan.Services[0].Boot
	same(t, "app", fmt.Sprintln(app.Workspace, app.Main, app.Env["FROM"], app.Env["BEATEN"], app.Forward), "/workspaces/app [sleep infinity] compose file [{db 5432 }]\n")
	same(t, "app's place", fmt.Sprint(app.Service.After, app.Service.Local), "map[db:service_healthy] map[5432:db]")
	same(t, "db", fmt.Sprintln(db.Service.Name, db.Service.Local, db.Main, db.MainUser, db.Env["PASSWORD"]), "db map[] [entry postgres -F] app pw\n")
	same(t, "health", db.Health, &sandbox.Health{Argv: []string{"/bin/sh", "-c", "ready"}, Interval: time.Second, Timeout: 30 * time.Second, Retries: 9})
	seed, err := w.tree(db).ReadFile("/init/seed.sql", 100)
	w.must(err)
	same(t, "volumes", fmt.Sprint(string(seed), w.tree(db).Lookup("/var/data").UID), "select 11234")

	for _, c := range [][3]string{
		{"{interval: 1s}", "{disable: true}", "which has no health check"},
		{"REGISTRY/db", "REGISTRY/absent", "the service db: "},
		{"command: [postgres, -F]", "entrypoint: []", "neither it nor its image has a command"},
		{"command: [postgres, -F]", "privileged: true", `not approved: ["privileged"]`},
	} {
		w.write(".devcontainer/compose.yml", strings.Replace(file, c[0], c[1], 1))
		if _, err := w.assemble(nil, "env:PASSWORD"); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s: %v", c[1], err)
		}
	}
}

func TestStopSignals(t *testing.T) {
	for text, want := range map[string]int{"": 0, "SIGINT": 2, "quit": 3, "15": 15, "SIGRTMIN+3": 37, "RTMAX-1": 63, "SIGNONE": -1, "0": -1, "65": -1} {
		if got, err := stopSignal(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
	}
}
