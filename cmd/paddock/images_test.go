//go:build linux

package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

// pushNoise adds a layer of 4 MiB that no other image has to busybox, and returns that layer's digest.
func (s studio) pushNoise(t *testing.T, name string) v1.Hash {
	noise := make([]byte, 4<<20)
	rand.Read(noise)
	img := registry.With(t, registry.Busybox(t), nil, registry.File{Name: "noise", Text: string(noise)})
	s.Push(t, name, img)
	manifest, err := img.Manifest()
	must(t, err)
	return manifest.Layers[1].Digest
}

const sizeOfNoise = " -- stat -c %s /noise"

func TestAFailedPullNamesItsCauseAndSpoilsNothing(t *testing.T) {
	t.Parallel()
	d := newStudio(t).desk(t, "gvisor", nil)
	layer := d.pushNoise(t, "app")
	other := map[bool]string{true: "arm64", false: "amd64"}[runtime.GOARCH == "amd64"]
	file, err := registry.Busybox(t).ConfigFile()
	must(t, err)
	file.Architecture = other
	foreign, err := mutate.ConfigFile(registry.Busybox(t), file)
	must(t, err)
	d.Push(t, "foreign", foreign)

	d.fails("DOCKER_CONFIG=$PWD paddock create --image $R/app", d.Host, "login")
	d.repo.Write("wrong/config.json", fmt.Sprintf(`{"auths": {%q: {"username": "nobody", "password": "hunter2"}}}`, d.Host))
	d.fails("DOCKER_CONFIG=$PWD/wrong paddock create --image $R/app", d.Host, "refused")
	d.fails("paddock create --image $R/absent:1", "absent:1")
	d.fails("paddock create --image $R/foreign", other, runtime.GOARCH)
	d.fails("paddock create --image 'Not An Image'", "Not An Image")
	d.fails("paddock create --image $R/app --boundary host --trusted", "host", "image")
	mend := d.Corrupt(layer)
	d.fails("paddock create --image $R/app", layer.Hex[:12])
	d.prints("paddock ls --quiet; paddock template ls --json | jq -r .[].name", "base")
	mend()

	// A credential helper gives the login this time.
	d.repo.Write("helped/config.json", `{"credsStore": "test"}`)
	d.repo.Write("helped/docker-credential-test", fmt.Sprintf("#!/bin/sh\necho '{\"Username\": %q, \"Secret\": %q}'\n", d.Registry.User, d.Password))
	d.prints("chmod +x helped/docker-*; PATH=$PWD/helped:$PATH DOCKER_CONFIG=$PWD/helped paddock run --code none --image $R/app"+sizeOfNoise, "4194304")
	d.prints("grep -rlF '"+d.Password+"' $PADDOCK_HOME || echo nowhere", "nowhere")
}

func TestAPullOutlivesAKilledDaemonAndIsMadeOnce(t *testing.T) {
	t.Parallel()
	d := newStudio(t).desk(t, "gvisor", nil)
	stalled := d.Stall(d.pushNoise(t, "cut"), 3<<20)
	create := d.Command("exec paddock create --code none --image $R/cut")
	must(t, create.Start())
	<-stalled
	testenv.Eventually(t, "the part is on the disk", func() bool {
		return d.Sh("find $PADDOCK_HOME -path '*/partial/*' -size +2M") != ""
	})
	d.sh("kill -KILL $(paddock daemon status --json | jq .pid)")
	exits(t, create, 125)
	before := d.BlobBytes()
	d.prints("paddock ls --quiet; paddock run --code none --image $R/cut"+sizeOfNoise, "4194304")
	if again := d.BlobBytes() - before; again >= 4<<20 {
		t.Errorf("%d bytes were sent again, so it did not resume", again)
	}

	d.pushNoise(t, "shared")
	gets := d.BlobGets()
	d.prints("for i in $(seq 10); do paddock run --code none --image $R/shared"+sizeOfNoise+" & done; wait", strings.TrimSpace(strings.Repeat("4194304 ", 10)))
	if gets = d.BlobGets() - gets; gets != 2 {
		t.Errorf("ten creates made %d downloads, want one of the configuration and one of the new layer", gets)
	}
}

func TestSmallImages(t *testing.T) {
	t.Parallel()
	s := newStudio(t)
	program, err := os.ReadFile(testenv.Tool(t, "busybox"))
	must(t, err)
	s.Push(t, "bare", registry.With(t, registry.Scratch(t), func(c *v1.Config) { c.User = "65532:65533" }, registry.File{Name: "busybox", Text: string(program), Mode: 0o755}))
	s.Push(t, "busybox", registry.Busybox(t))

	s.onEach(t, "with no shell, libc or users", nil, func(d desk) {
		id, _ := d.create("--image $R/bare --name bare-" + d.boundary)
		d.prints("paddock exec "+id+" -- /busybox id", "uid=65532 gid=65533")
		d.prints("paddock exec "+id+" -- /busybox cp README copy; paddock cp "+id+":copy fetched; cat fetched", "text")
		d.has(d.try("paddock shell "+id+" </dev/null").Stderr, "has no shell")
		d.prints("paddock rm "+id+" >&2; git show paddock/bare-"+d.boundary+":copy", "text")
	})
	s.Push(t, "linked", registry.With(t, registry.Busybox(t), nil, registry.File{Name: "workspace", Link: "/srv/code"},
		registry.File{Name: "own", Link: "/.paddock"}, registry.File{Name: "round", Link: "/srv/code/up/../../../data"}))
	s.Push(t, "steering", registry.With(t, registry.Busybox(t), nil, registry.File{Name: "workspace", Link: "/.paddock"}))
	s.onEach(t, "whose links lie in the way of mounts", nil, func(d desk) {
		const run = "paddock run $B --image $R/linked --mount /usr/share/common-licenses:"
		d.prints(run+"/tmp -- sh -c 'pwd -P; cat /workspace/README; ls /tmp/GPL-3'", "/srv/code text /tmp/GPL-3")
		d.prints(run+"/round -- ls /data/GPL-3", "/data/GPL-3")
		d.fails(run+"/own -- true", "overlaps /.paddock")
		d.fails("paddock run $B --image $R/steering -- true", "overlaps /.paddock")
	})
	s.onEach(t, "paused and snapshotted", nil, func(d desk) {
		id, _ := d.create("--code none --image $R/busybox")
		d.prints("paddock exec "+id+" -- sh -c 'rm /bin/vi; echo kept >/etc/note'; paddock pause "+id+" >&2; paddock snapshot "+id+" --name "+d.boundary, d.boundary)
		const look = " -- sh -c 'cat /etc/note; test ! -L /bin/vi; id -u'"
		d.prints("paddock exec "+id+look+"; paddock rm "+id+" >&2; paddock run $B --template "+d.boundary+look, "kept 0 kept 0")
	})
	t.Run("imported", func(t *testing.T) {
		t.Parallel()
		testenv.Tool(t, "skopeo")
		d := s.desk(t, "gvisor", nil)
		from := "skopeo --insecure-policy copy --quiet --src-tls-verify=false --src-creds " + d.Registry.User + ":" + d.Password + " docker://$R/busybox "
		d.prints(from+"docker-archive:saved.tar:saved:1; gzip -1 <saved.tar | paddock template import -; paddock run --code none --image saved:1 -- echo ran", "saved:1 ran")
		d.prints(from+"oci:layout; paddock template import layout --name laid; paddock run --code none --template laid -- echo ran", "laid ran")
		d.fails("head -c 200000 saved.tar | paddock template import - --name cut", "archive")
	})
}

func TestImagesUnderRunc(t *testing.T) {
	t.Parallel()
	s := newStudio(t)
	s.Env = append(s.Env, "PADDOCK_CONTAINER_RUNTIME="+testenv.Tool(t, "runc"))
	s.Push(t, "app", registry.With(t, registry.Busybox(t), func(c *v1.Config) { c.User = "app" },
		registry.File{Name: "etc/passwd", Text: "app:x:1234:1234::/home/app:/sbin/nologin\n"}))
	d := s.desk(t, "container", nil)
	id, _ := d.create("--image $R/app")
	d.prints("paddock exec "+id+" -- sh -c 'id -un; echo kept >~/note'; paddock stop "+id+" >&2; paddock start "+id+" >&2; paddock exec "+id+" -- cat /home/app/note README", "app kept text")
	d.prints("echo 'echo $SHELL' | paddock shell "+id, "/bin/sh")
}

func TestAKeyPullsOnlyWithItsProjectsLogin(t *testing.T) {
	t.Parallel()
	d := newStudio(t).desk(t, "gvisor", nil)
	d.pushNoise(t, "app")
	plain := serveTCP(t, d.User)
	granted := plain + "PADDOCK_KEY=" + d.Sh("paddock key create near --project near --grant host-network") + "; "
	const run = "paddock run --code none --image $R/app" + sizeOfNoise
	d.prints(run, "4194304") // so that the store has it, from the host's user
	gets := d.BlobGets()
	d.fails(plain+run, "host_network")
	d.fails(granted+run, "REGISTRY_LOGIN")
	if d.BlobGets() != gets {
		t.Error("a key downloaded something with no login")
	}
	d.prints("echo "+d.Registry.User+":"+d.Password+" | paddock secret set --project near REGISTRY_LOGIN@host.paddock.internal:${R#*:} >&2; "+granted+run, "4194304")
	d.writeDockerfile("COPY README /built")
	d.Push(t, "busybox", registry.Busybox(t))
	d.prints(granted+"paddock run --dockerfile Dockerfile -- cat /built README", "text text")
	d.writeDevcontainer(`"mounts": ["type=bind,source=/usr/share,target=/share"]`)
	d.fails(granted+"paddock create --devcontainer --grant mount:/usr/share:/share:rw", "host_paths")
	if names, _ := filepath.Glob(d.Home + "/data/images/layers/*"); len(names) != 3 {
		t.Errorf("two layers that two projects have, and one that was built, are stored as %q", names)
	}
}
