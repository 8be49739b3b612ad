//go:build linux

package main

import (
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

// TestEnvironments starts each kind of environment from Debian, out of a registry that wants a login.
func TestEnvironments(t *testing.T) {
	t.Parallel()
	s, debian := newStudio(t), registry.Debian(t)
	s.Push(t, "debian", debian)
	s.Push(t, "app", registry.With(t, debian, func(c *v1.Config) { c.User, c.WorkingDir, c.Env = "postgres", "/srv", append(c.Env, "TONE=low") },
		registry.File{Name: "etc/.wh.issue"}, registry.File{Name: "etc/sudoers.d/all", Text: "postgres ALL=NOPASSWD: ALL\n", Mode: 0o440},
		registry.File{Name: "srv/one", Text: "linked\n", Mode: 0o600, UID: 77, GID: 78}, registry.File{Name: "srv/two", HardLink: "srv/one"}))
	s.PushFeature(t, "features/greet:1", map[string]string{
		"devcontainer-feature.json": `{"id": "greet", "version": "1.0.0", "options": {"word": {"type": "string", "default": "hello"}},
			"containerEnv": {"PATH": "/opt/greet:${PATH}"}, "postCreateCommand": "echo feature >>~/hooks"}`,
		"install.sh": "#!/bin/sh\nmkdir /opt/greet; printf '#!/bin/sh\\necho %s %s\\n' \"$WORD\" \"$_REMOTE_USER\" >/opt/greet/greet; chmod 755 /opt/greet/greet\n",
	})
	s.onEach(t, "image", nil, testImage)
	s.onEach(t, "dockerfile", dockerfileCode, testDockerfile)
	s.onEach(t, "devcontainer", devcontainerCode, testDevcontainer)
	s.onEach(t, "compose", composeCode, testCompose)
}

func testImage(d desk) {
	d.prints(`paddock run $B --code none --image $R/app -- sh -c 'id -un; pwd; echo $TONE $HOME; test ! -e /etc/issue; stat -c %h two'`, "postgres /srv low /var/lib/postgresql 2")
	id, _ := d.create("--image $R/app")
	in := "paddock exec " + id + " -- "
	if d.boundary == "gvisor" {
		d.prints(in+`sh -c 'stat -c %u:%g /srv/one; cat /srv/one || echo denied; sudo -n cat /srv/two'`, "77:78 denied linked")
	}
	// The image has no git, and its work is saved all the same.
	d.has(d.prints(in+`sh -c '! command -v git; cat README; echo edited >>README; echo kept >~/note'`, "text"))
	out, _ := d.sh("paddock diff " + id)
	d.has(out, "+edited")
	d.prints("paddock stop "+id+" >&2; paddock start "+id+" >&2; "+in+`sh -c 'cat ~/note README'`, "kept text edited")
	d.prints("paddock exec $(paddock fork "+id+`) -- sh -c 'id -un; cat ~/note README'`, "postgres kept text edited")
	d.prints("name=$(paddock inspect --json "+id+" | jq -r .name); paddock rm "+id+" >&2; git show paddock/$name:README", "text edited")
}

var dockerfileCode = map[string]string{
	".dockerignore": "src/*.key\n", "src/a.txt": "first\n", "src/private.key": "hidden\n",
	"Dockerfile": `ARG BASE=REGISTRY/debian
FROM ${BASE} AS build
ARG TONE=low
COPY src /src
RUN --mount=type=cache,target=/cache <<EOF
set -e
echo run >>/cache/runs
mkdir /out
{ ls /src; cat /src/*; echo $TONE; wc -l </cache/runs; } >/out/result
EOF
FROM ${BASE} AS unused
RUN false
FROM ${BASE}
RUN useradd --create-home --uid 4321 dev && rm /etc/issue
COPY --from=build --chown=dev /out /opt/out
ENV STAGE=last
USER dev
`}

func testDockerfile(d desk) {
	const run = `paddock run $B --dockerfile Dockerfile --build-arg TONE=high -- sh -c 'id -u; echo $STAGE; cat /opt/out/result; touch /opt/out/mine; for f in /src /cache /etc/issue; do test ! -e $f; done'`
	d.prints(run, "4321 last a.txt first high 1")
	d.has(d.prints(run, "4321 last a.txt first high 1"), "reused the build")
	d.repo.Write("src/a.txt", "uncommitted\n")
	d.prints(run, "4321 last a.txt uncommitted high 2")
}

var devcontainerCode = map[string]string{
	".devcontainer/tool/devcontainer-feature.json": `{"id": "tool", "version": "1.0.0", "installsAfter": ["REGISTRY/features/greet"]}`,
	".devcontainer/tool/install.sh":                "#!/bin/sh\ngreet >/etc/greeted\n",
	".devcontainer/devcontainer.json": `{
	// As people write it.
	"image": "REGISTRY/debian",
	"features": {"./tool": {}, "REGISTRY/features/greet:1": {"word": "hi"}},
	"remoteUser": "postgres",
	"workspaceFolder": "/work",
	"workspaceMount": "source=${localWorkspaceFolder},target=/work,type=bind",
	"containerEnv": {"TONE": "low"},
	"remoteEnv": {"BOTH": "${containerEnv:TONE}-${containerWorkspaceFolder}"},
	"mounts": ["type=volume,source=data,target=/data"],
	"onCreateCommand": "echo create >>~/hooks",
	"updateContentCommand": ["sh", "-c", "echo update >>~/hooks"],
	"postCreateCommand": {"one": "echo post >>~/hooks", "two": ["touch", "/data/two"]},
	"postStartCommand": "echo start >>~/hooks",
	"postAttachCommand": "echo attach >>~/hooks",
	"forwardPorts": [8080],
}`}

func testDevcontainer(d desk) {
	const look = ` -- sh -c 'id -un; pwd; echo $BOTH; greet; cat /etc/greeted ~/hooks; ls /data'`
	const want = "postgres /work low-/work hi postgres hi postgres create update feature post start attach"
	id, notices := d.create("--devcontainer")
	d.has(notices, "running onCreateCommand", "port 8080: http://")
	d.prints("paddock exec "+id+look, want+" two")
	d.prints("paddock stop "+id+" >&2; paddock start "+id+" >&2; paddock exec "+id+look, want+" start attach two")
	notices = d.prints("paddock run $B --devcontainer"+look, want+" two")
	d.has(notices, "reused")
	d.lacks(notices, "onCreateCommand", "updateContentCommand")
}

var composeCode = map[string]string{
	".devcontainer/devcontainer.json": `{"dockerComposeFile": "compose.yaml", "service": "app", "workspaceFolder": "/work", "userEnvProbe": "none",
		"postCreateCommand": "psql -c 'insert into words values ($$created$$)'"}`,
	".devcontainer/db.sh": `#!/bin/bash -e
PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
if [ $UID = 0 ]; then chown postgres /data; exec setpriv --reuid postgres --regid postgres --init-groups bash -e "$0"; fi
[ -e /data/db ] || initdb --no-sync --auth trust /data/db
exec postgres -D /data/db -k /tmp -c fsync=off
`,
	".devcontainer/compose.yaml": `
x-client: &client
  image: REGISTRY/debian
  environment: {PGHOST: db, PGUSER: postgres}
services:
  app:
    <<: *client
    command: sleep infinity
    volumes: ["..:/work:cached"]
    depends_on:
      migrate: {condition: service_completed_successfully}
  migrate:
    <<: *client
    user: postgres
    command: [psql, -c, "create table if not exists words (word text)"]
    depends_on:
      db: {condition: service_healthy}
  db:
    image: REGISTRY/debian
    command: bash -e /db.sh
    stop_signal: SIGINT
    volumes: ["./db.sh:/db.sh:ro", "data:/data"]
    healthcheck: {test: pg_isready -h localhost -U postgres, interval: 1s, retries: 120}
volumes:
  data:
`}

func testCompose(d desk) {
	const query = ` -- psql -Atc 'select word from words'`
	name := "shop-" + d.boundary
	states := "paddock ls --json | jq -r '.[] | select(.name | startswith(\"" + name + "\")) | .state'"
	d.create("--devcontainer --name " + name)
	d.prints("paddock exec "+name+query, "created")
	d.prints(states, "running running running")
	// The same query from outside the group finds no such host.
	d.prints("paddock run $B --image $R/debian -e PGHOST=db -e PGUSER=postgres"+query+" || echo unreached", "unreached")
	d.fails("paddock rm "+name+"-db", name)
	d.prints("paddock stop "+name+" >&2; "+states, "stopped stopped stopped")
	d.prints("paddock start "+name+" >&2; paddock exec "+name+query, "created")
	d.prints("paddock rm "+name+" >&2; "+states, "")
}
