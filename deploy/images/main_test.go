package main

import (
	"archive/tar"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	memory "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/paddock-sandbox/paddock/deploy/images/recipe"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

var login = remote.WithAuth(&authn.Basic{Username: "builder", Password: "hunter2"})

// site is a registry that wants a login, with a distribution's image in it, and small static programs.
type site struct{ host, from, bin string }

func newSite(t *testing.T) site {
	store := memory.New(memory.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s := site{host: server.Listener.Addr().String(), bin: t.TempDir()}
	s.from = s.host + "/distribution:1"
	ref, err := name.ParseReference(s.from)
	must(t, err, remote.Write(ref, registry.With(t, registry.Scratch(t), func(c *v1.Config) { c.Env = []string{"PATH=/opt/bin"} },
		registry.File{Name: "etc/passwd", Text: "root:x:0:0::/root:/bin/sh\nubuntu:x:1000:1000::/home/ubuntu:/bin/sh"},
		registry.File{Name: "etc/group", Text: "root:x:0:\nuser:x:7:\n"}), login))
	for _, program := range []string{"paddock", "paddockd", "paddock-agent", "paddock-pod", "paddock-render"} {
		must(t, os.Symlink(testenv.Tool(t, "busybox"), filepath.Join(s.bin, program)))
	}
	docker := t.TempDir()
	t.Setenv("DOCKER_CONFIG", docker)
	must(t, os.WriteFile(filepath.Join(docker, "config.json"), []byte(`{"auths": {"`+s.host+`": {"username": "builder", "password": "hunter2"}}}`), 0o600))
	return s
}

func (s site) build(t *testing.T, args ...string) ([]string, error) {
	var out strings.Builder
	cmd := command()
	cmd.SetOut(&out)
	cmd.SetArgs(append([]string{"--bin", s.bin, "--from", s.from, "--tag", "v1"}, args...))
	err := cmd.ExecuteContext(t.Context())
	return strings.Fields(out.String()), err
}

func filesOf(t *testing.T, img v1.Image) map[string]string {
	flat := mutate.Extract(img)
	defer flat.Close()
	files := map[string]string{}
	for r := tar.NewReader(flat); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		text, readErr := io.ReadAll(r)
		must(t, err, readErr)
		files[h.Name] = string(text)
	}
}

func TestPushedAndWrittenImagesAreTheSame(t *testing.T) {
	s, out := newSite(t), t.TempDir()
	pushed, pushErr := s.build(t, "--registry", s.host+"/team/")
	written, err := s.build(t, "--out", out)
	must(t, pushErr, err)
	var layers [][]v1.Hash
	var files []map[string]string
	for i, image := range []string{"paddock-agent", "paddock-base", "paddockd"} {
		tag, digest, _ := strings.Cut(pushed[i], "@")
		archive := filepath.Join(out, image+".tar")
		seen, err := exec.CommandContext(t.Context(), testenv.Tool(t, "skopeo"), "inspect", "--format={{.Digest}}", "oci-archive:"+archive+":v1").CombinedOutput()
		if tag != s.host+"/team/"+image+":v1" || written[i] != archive+"@"+digest || string(seen) != digest+"\n" {
			t.Fatalf("it pushed %s and wrote %s, in which skopeo sees %s, %v", pushed[i], written[i], seen, err)
		}
		ref, err := name.ParseReference(tag)
		must(t, err)
		img, err := remote.Image(ref, login)
		must(t, err)
		config, err := img.ConfigFile()
		must(t, err)
		if c := config.Config; c.User != "1000:1000" || i > 0 && !slices.Equal(c.Env[:2], []string{"PATH=/opt/bin", "LANG=C.UTF-8"}) {
			t.Errorf("%s has %+v", image, c)
		}
		layers, files = append(layers, config.RootFS.DiffIDs), append(files, filesOf(t, img))
	}
	if len(files[0]) != 1 || files[0]["paddock-pod"] == "" || files[2]["usr/local/bin/paddockd"] == "" || files[2]["usr/local/bin/paddock-render"] == "" || !slices.Equal(layers[1], layers[2][:len(layers[2])-1]) {
		t.Errorf("the agent has %d files, and the layers are %v", len(files[0]), layers)
	}
	if got := files[1]["etc/passwd"] + files[1]["etc/group"]; got != "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/bash\nroot:x:0:\nuser:x:1000:\n" {
		t.Errorf("the accounts are %q", got)
	}
}

func TestMistakesAreExplained(t *testing.T) {
	s, scripts := newSite(t), t.TempDir()
	must(t, os.WriteFile(filepath.Join(scripts, "paddock-pod"), []byte("#!/bin/sh\n"), 0o755))
	pushed, err := s.build(t, "--registry", s.host)
	must(t, err)
	for want, args := range map[string][]string{
		"make no image's name": {"--tag", "v1+x"},
		"run make build":       {"--bin", t.TempDir()},
		"not a static":         {"--bin", scripts},
		"lacks the file":       {"--from", pushed[0]},
		"pull ":                {"--from", s.host + "/absent"},
		"none of the others":   {"--out", t.TempDir()},
	} {
		if _, err := s.build(t, append([]string{"--registry", s.host}, args...)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", args, err)
		}
	}
	// A bare word would be an account at Docker Hub.
	if tag, err := (settings{registry: "team", Builder: recipe.Builder{Version: "v1"}}).tag("paddockd"); err == nil {
		t.Errorf("it would push to %s", tag)
	}
}
