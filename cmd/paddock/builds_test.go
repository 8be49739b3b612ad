//go:build linux

package main

import (
	"fmt"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

func TestBuilds(t *testing.T) {
	t.Parallel()
	s := newStudio(t)
	s.Push(t, "busybox", registry.Busybox(t))
	s.Push(t, "nameless", registry.With(t, registry.Busybox(t), nil, registry.File{Name: "etc/.wh.passwd"}))
	s.Push(t, "trusting", registry.With(t, registry.Busybox(t), nil, registry.File{Name: "etc/ssl/certs/ca-certificates.crt", Text: "its own"}))
	run := func(name string, test func(desk)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(s.desk(t, "gvisor", nil))
		})
	}
	run("have the code's egress rules", testBuildEgress)
	s.onEach(t, "trust the gate", map[string]string{"Dockerfile": "FROM REGISTRY/trusting\nRUN grep -c BEGIN /etc/ssl/certs/* >/seen || true"}, func(d desk) {
		const look = " -- sh -c 'head -n 1 /etc/ssl/certs/*; echo; grep -cFx \"$(sed -n 2p /.paddock/trust/extra.pem)\" /etc/ssl/certs/*; cat /seen 2>/dev/null; true'"
		d.prints("paddock run $B --image $R/trusting"+look, "its own 0")
		d.prints("paddock run $B --image $R/trusting --allow 'GET api.test/*'"+look, "its own 1")
		d.prints("paddock run $B --dockerfile Dockerfile --allow 'GET api.test/*'"+look, "its own 1 1")
	})
	run("mount", testBuildMounts)
	run("and hooks that fail leave nothing", testFailedBuilds)
	run("need approval for the host", testApproval)
	run("in a group", testGroup)
}

func (d desk) writeDockerfile(text string) {
	d.repo.Write("Dockerfile", "FROM "+d.Host+"/busybox\n"+text+"\n")
}

func (d desk) writeDevcontainer(settings string) {
	d.repo.Write(".devcontainer.json", fmt.Sprintf(`{"image": "%s/busybox", "userEnvProbe": "none",%s}`, d.Host, "\n"+settings))
}

func testBuildEgress(d desk) {
	address, requests := serveText(d.t, "fetched")
	for _, line := range []string{"RUN wget -qO /got http://%s/", "ADD http://%s/file /got"} {
		d.writeDockerfile(fmt.Sprintf(line, address))
		const run = "paddock run --dockerfile Dockerfile "
		d.fails(run+"-- cat /got", "Dockerfile:2", "--allow '"+address)
		if n := requests.Swap(0); n != 0 {
			d.t.Errorf("%s made %d requests with no rule", line, n)
		}
		d.prints(run+"--allow "+address+" -- cat /got", "fetched")
		d.fails(run+"-- cat /got", "--allow '"+address) // the cache does not give what the rules would not
		requests.Store(0)
	}
	d.writeDockerfile("RUN --network=none wget -qO /got http://" + address)
	d.fails("paddock run --dockerfile Dockerfile --allow "+address+" -- true", "Dockerfile:2")
}

func testBuildMounts(d desk) {
	d.writeDockerfile(`USER app
WORKDIR /home/app
RUN --mount=source=README,target=/in/file --mount=target=/code,rw --mount=type=tmpfs,target=/scratch --mount=source=README,target=/in/rw,rw \
	! touch /in/file && echo changed | tee /code/README /in/rw /scratch/x >/dev/null && cat /in/file /code/README /in/rw >seen`)
	d.prints("paddock run --code none --dockerfile Dockerfile -- sh -c 'cat seen; test ! -e /code/README'; cat README", "text changed changed text")
	d.prints("paddock template build --dockerfile Dockerfile --name mounted; cd /; paddock run --image mounted -- id -un", "mounted app")
}

func testFailedBuilds(d desk) {
	d.writeDockerfile("RUN echo no luck; exit 3")
	d.fails("paddock create --name failed --dockerfile Dockerfile", "Dockerfile:2", "status 3", "no luck")
	d.writeDevcontainer(`  "remoteUser": app`)
	d.fails("paddock create --name failed --devcontainer", ".devcontainer.json:2:17")
	for _, hook := range []string{"onCreateCommand", "postCreateCommand", "postStartCommand", "postAttachCommand"} {
		d.writeDevcontainer(`"` + hook + `": {"good": "true", "bad": "echo no luck; exit 3"}`)
		d.fails("paddock create --name failed --devcontainer", hook+` "bad"`, "status 3", "no luck")
	}
	d.fails("paddock inspect failed", "no sandbox")

	d.repo.Write(".devcontainer.json", `{"dockerComposeFile": "compose.yaml", "service": "app", "workspaceFolder": "/work"}`)
	d.repo.Write("compose.yaml", fmt.Sprintf(`services:
  app: {image: %[1]s/nameless, volumes: [".:/work"], depends_on: {db: {condition: service_healthy}}}
  db: {image: %[1]s/nameless, command: "sh -c 'echo ill; touch /said; sleep 1d'", healthcheck: {test: "until test -e /said; do :; done; exit 4", interval: 10ms}}`, d.Host))
	d.fails("paddock create --name failed --devcontainer", "health check of service db", "status 4", "said: ill")

	d.writeDevcontainer(`"postStartCommand": "mkdir /once .git/hooks/once"`)
	d.create("--name once --devcontainer")
	d.fails("paddock stop once >/dev/null; paddock start once", "postStartCommand")
	d.prints("paddock inspect --json once | jq -r .state", "stopped")
}

func testApproval(d desk) {
	d.writeDevcontainer(`"initializeCommand": "echo ran >>$HOME/initialized", "containerEnv": {"TOKEN": "${localEnv:TOKEN}"}, "privileged": true,
		"mounts": ["type=bind,source=/usr/share/common-licenses,target=/licenses"]`)
	const run = `TOKEN=hunter2 paddock run --devcontainer -- sh -c 'echo $TOKEN; ls /licenses/GPL-3'; cat ~/initialized`
	d.fails(run, "paddock approve")
	d.prints("test -e ~/initialized || echo never; TOKEN=hunter2 paddock approve >&2", "never")
	d.has(d.prints(run, "hunter2 /licenses/GPL-3 ran"), "privileged")
}

func testGroup(d desk) {
	address, _ := serveText(d.t, "outside")
	write := func(web string) {
		d.repo.Write(".devcontainer.json", `{"dockerComposeFile": "compose.yaml", "service": "app", "workspaceFolder": "/work", "userEnvProbe": "none"}`)
		d.repo.Write("compose.yaml", fmt.Sprintf(`services:
  app: {image: %[1]s/busybox, command: sleep 1d, volumes: [".:/work"], network_mode: "service:web", depends_on: {web: {condition: service_healthy}}}
  web: {image: %[1]s/busybox, user: app, expose: [8080], secrets: [word], command: %[2]s, healthcheck: {test: "true", interval: 1h}}
  apart: {image: %[1]s/nameless, command: sleep 1d, networks: [other]}
  broken: {image: %[1]s/busybox, command: absent}
networks: {other: {}}
secrets: {word: {file: README}}
`, d.Host, web))
	}
	write("sh -c 'echo no luck; exit 3'")
	d.fails("paddock create --name group --devcontainer", "service web", "status 3", "no luck")
	const members = `paddock ls --json | jq -r '.[] | select(.name | startswith("group")) | .state'`
	d.prints(members, "")

	// Its check passes at once, and it first listens only on loopback.
	write("sh -c 'timeout 1 httpd -f -p 127.0.0.1:8081; exec httpd -f -p 8080 -h /run/secrets'")
	_, notices := d.create("--name group --devcontainer --allow " + address)
	d.has(notices, "service broken could not be run")
	const ask = "-- wget -qO- web:8080/word localhost:8080/word"
	d.prints("paddock exec group "+ask, "text text")
	d.prints("paddock exec group-apart -- wget -qO- web:8080/word || echo unreached", "unreached")
	d.prints("paddock exec group -- wget -qO- "+address+"; paddock exec group-web -- wget -qO- "+address+" || echo ' closed'", "outside closed")
	d.prints("paddock pause group >&2; "+members+"; paddock exec group "+ask, "paused paused paused paused text text")
	d.fails("paddock fork group", "services")
	d.prints("paddock rm --discard group >&2; "+members, "")
}
