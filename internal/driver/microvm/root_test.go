package microvm

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/driver/jailed"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func divideBase(t *testing.T, request sandbox.Request) divided {
	t.Helper()
	root, err := template.Base(request, template.FindPrivate(testenv.Dir(t)))
	must(t, err)
	shares := append(jailed.Plain(sandbox.Mount{Source: "/", Target: root.Workspace, Writable: true}), jailed.Callers(root)...)
	for i := range shares {
		info, err := os.Stat(shares[i].Source)
		must(t, err)
		shares[i].Type = info.Mode().Type()
	}
	return divide(root, shares)
}

// If it did, each sandbox would boot, and a bake would hold what is one sandbox's.
func TestABakeDependsOnNoNameAndNoMount(t *testing.T) {
	plain, dir := divideBase(t, sandbox.Request{Name: "plain"}), testenv.Dir(t)
	file := filepath.Join(dir, "file")
	must(t, os.WriteFile(file, nil, 0o644))
	for seed := range uint64(30) {
		random, request := rand.New(rand.NewPCG(seed, 0)), sandbox.Request{Name: "other"}
		var want []serial.Mount
		for _, name := range []string{"a", "b", "c"}[:random.IntN(4)] {
			parent, isFile := []string{"/", "/srv/deep/down", "/etc", "/tmp", "/var/lib/new", "/home", "/root"}[random.IntN(7)], random.IntN(2) == 0
			m := sandbox.Mount{Source: map[bool]string{true: file, false: dir}[isFile], Target: path.Join(parent, name)}
			request.Mounts, want = append(request.Mounts, m), append(want, serial.Mount{Share: shareName(jailed.Share{Mount: m}), Target: m.Target, File: isFile})
		}
		got := divideBase(t, request)
		if !reflect.DeepEqual(got.boot, plain.boot) {
			t.Errorf("seed %d: %+v changes the bake, by %+v", seed, want, slices.DeleteFunc(got.boot.Entries, func(e template.Entry) bool { return slices.Contains(plain.boot.Entries, e) }))
		}
		if len(got.mounts) != len(want) || slices.ContainsFunc(want, func(m serial.Mount) bool { return !slices.Contains(got.mounts, m) }) {
			t.Errorf("seed %d: got %+v, want %+v", seed, got.mounts, want)
		}
		if got.files["/etc/hostname"] != "other\n" || !strings.Contains(got.files["/etc/hosts"], "other") {
			t.Errorf("seed %d: its own files are %q", seed, got.files)
		}
	}
}

func TestABakesEntriesComeParentsFirst(t *testing.T) {
	boot, dirs := divideBase(t, sandbox.Request{Name: "plain"}).boot, map[string]bool{"/": true}
	for _, e := range boot.Entries {
		if dirs[e.Path] = e.Mode.Type() == fs.ModeDir; !dirs[path.Dir(e.Path)] {
			t.Errorf("%s comes before its directory", e.Path)
		}
	}
	if !dirs["/tmp"] || len(boot.Mounts) != 1 || !boot.Mounts[0].Writable || boot.Mounts[0].File {
		t.Errorf("it has %v and %+v", dirs, boot.Mounts)
	}
}
