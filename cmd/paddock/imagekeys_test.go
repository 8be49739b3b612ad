//go:build linux

package main

import (
	"fmt"
	"io"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

// keyDesk has a daemon on TCP, whose project team has the image busybox. It is in saved.tar too.
type keyDesk struct {
	desk
	// plain and granted begin a script that is to use a key of that project: one with no grant, and one with several.
	plain, granted string
}

func newKeyDesk(t *testing.T) keyDesk {
	d := keyDesk{desk: newStudio(t).desk(t, "gvisor", map[string]string{".gitignore": "*.tar\n"})}
	url := serveTCP(t, d.User)
	d.plain = url + "PADDOCK_KEY=" + d.Sh("paddock key create plain --project team") + "; "
	d.granted = url + "PADDOCK_KEY=" + d.Sh("paddock key create granted --project team --grant host-paths --grant trusted") + "; "
	d.save("saved.tar", "busybox", registry.Busybox(t))
	d.sh(d.granted + "paddock template import saved.tar")
	return d
}

func (d keyDesk) save(file, tag string, img v1.Image) {
	saved := registry.Save(d.t, tag, img)
	defer saved.Close()
	archive, err := io.ReadAll(saved)
	must(d.t, err)
	d.repo.Write(file, string(archive))
}

// post returns a script that prints the answer to a request.
func (d keyDesk) post(route, body string) string {
	testenv.Tool(d.t, "curl")
	return fmt.Sprintf(`curl -sS -H "Authorization: Bearer $PADDOCK_KEY" -H 'Content-Type: application/json' -d '%s' $PADDOCK_URL/v1/%s`, body, route)
}

func TestImagesAndGroupsPassNoGrantToOtherKeys(t *testing.T) {
	t.Parallel()
	d := newKeyDesk(t)
	d.repo.Write("Dockerfile", "FROM busybox\nCOPY README /private")
	d.prints(d.granted+d.post("images/build", fmt.Sprintf(`{"name": "private", "create": {"dockerfile": "Dockerfile", "build_from": %q}}`, d.repo.Dir))+" | jq -r .name", "private")
	d.prints(d.granted+"paddock create --code none --image private --name from >&2; paddock exec from -- cat /private; paddock template build --code none --image private --name copy", "text copy")
	for _, script := range []string{"create --code none --image private", "create --code none --image copy", "exec from -- cat /private"} {
		d.fails(d.plain+"paddock "+script, "host_paths")
	}

	d.repo.Write(".devcontainer.json", `{"dockerComposeFile": "compose.yaml", "service": "app", "workspaceFolder": "/work", "userEnvProbe": "none"}`)
	d.repo.Write("compose.yaml", `services: {app: {image: busybox, volumes: [".:/work"]}, db: {image: busybox, volumes: [".:/code"]}}`)
	d.prints(d.granted+d.post("sandboxes", fmt.Sprintf(`{"name": "group", "devcontainer": ".", "repo": %q}`, d.repo.Dir))+" | jq -r .name; paddock exec group-db -- cat /code/README", "group text")
	d.fails(d.plain+"paddock exec group-db -- cat /code/README", "host_paths")

	const trusting = "paddock run --code none --trusted --boundary gvisor --image busybox -- echo ran"
	d.prints(d.granted+trusting, "ran")
	d.fails(d.plain+"paddock template import saved.tar >/dev/null; "+d.granted+trusting, "cannot claim trust")
}

func TestBuildsAndImagesCountAgainstTheQuota(t *testing.T) {
	t.Parallel()
	d := newKeyDesk(t)
	d.repo.Write("Dockerfile", "FROM busybox\nRUN touch /built")
	const build = "paddock template build --dockerfile Dockerfile --name built"
	d.sh("paddock project set team --sandboxes 1; " + d.plain + "paddock create --code none --name only")
	d.fails(d.plain+build, "quota of 1 sandboxes")
	d.prints(d.plain+"paddock rm only >&2; paddock run --dockerfile Dockerfile -- ls /built", "/built")

	layers := func() int {
		names, _ := filepath.Glob(d.Home + "/data/images/layers/*")
		return len(names)
	}
	before := layers()
	d.save("more.tar", "more", registry.With(t, registry.Busybox(t), nil, registry.File{Name: "more"}))
	d.sh("paddock project set team --saved 3M")
	d.fails(d.plain+"paddock template import more.tar", "quota of 3M")
	testenv.Eventually(t, "the refused image is deleted", func() bool { return layers() == before })
	d.prints(`paddock project ls --json | jq '.[] | select(.name == "team") | .used.saved_bytes > 1e6'`, "true")
	d.prints(d.plain+"paddock template rm busybox >&2; paddock template import more.tar", "more")
}
