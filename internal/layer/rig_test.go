package layer_test

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/oci"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\ngot  %v\nwant %v", what, got, want)
	}
}

// sameLines reports only the lines that differ.
func sameLines(t *testing.T, got, want string) {
	t.Helper()
	only := func(in, notIn string) []string {
		others := strings.Split(notIn, "\n")
		return slices.DeleteFunc(strings.Split(in, "\n"), func(line string) bool { return slices.Contains(others, line) })
	}
	if got != want {
		t.Errorf("the files differ:\ngot  %q\nwant %q", only(got, want), only(want, got))
	}
}

var cgroups = sync.OnceValue(cgroup.Discover)

func machine(t *testing.T) oci.Host {
	return oci.Host{Agent: testenv.Program(t, "paddock-agent"), Cgroups: cgroups()}
}

func gvisor(t *testing.T) driver.Driver {
	return &oci.GVisor{Host: machine(t), Runsc: testenv.Program(t, "paddock-runsc")}
}

func crun(t *testing.T) driver.Driver { return &oci.Container{Host: machine(t), Runtime: "crun"} }

// box is a sandbox with no manager.
type box struct {
	*link.Conn
	t        *testing.T
	ctx      context.Context
	instance driver.Instance
}

func start(t *testing.T, d driver.Driver, changes ...func(*driver.Spec)) *box {
	t.Helper()
	_, err := d.Probe()
	testenv.Need(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	dir, id := testenv.Dir(t), strings.ToLower(rand.Text()[:12])
	spec := driver.Spec{ID: id, Name: id, Dir: dir + "/run", Workspace: dir + "/work", Home: dir + "/home", Limits: sandbox.Limits{Disk: 2 << 40}.WithDefaults()}
	spec.Root, err = template.Base(sandbox.Request{Name: id}, template.FindPrivate(dir))
	must(t, err, os.Mkdir(spec.Dir, 0o700), os.Mkdir(spec.Workspace, 0o755), fstree.Give(spec.Workspace, d.Owner(id)))
	for _, change := range changes {
		change(&spec)
	}
	t.Cleanup(func() { must(t, d.Destroy(context.WithoutCancel(ctx), spec.Dir)) })
	instance, setup, err := d.Start(ctx, spec)
	must(t, err)
	t.Cleanup(instance.Close)
	return greet(ctx, t, instance, setup)
}

func greet(ctx context.Context, t *testing.T, instance driver.Instance, setup link.Setup) *box {
	t.Helper()
	socket, err := instance.Dial()
	must(t, err)
	conn, err := link.Connect(socket)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	if err := conn.Hello(ctx, &setup); err != nil {
		t.Fatal(err, instance.Ending())
	}
	return &box{conn, t, ctx, instance}
}

// showing puts a directory beneath the root, as /usr is.
func showing(dir string) func(*driver.Spec) {
	return func(s *driver.Spec) { s.Root.Show(dir, "/opt/host") }
}

func (b *box) as(user, script string) string {
	b.t.Helper()
	s, _, err := b.Start(b.ctx, sandbox.Command{Script: "set -e; " + script, User: user})
	must(b.t, err)
	defer s.Close()
	var out []byte
	for {
		event, err := s.Next()
		must(b.t, err)
		if out = append(out, event.Data...); event.Exit != nil {
			if event.Exit.Code != 0 {
				b.t.Fatalf("%s: %+v\n%s", script, event.Exit, out)
			}
			return strings.TrimSpace(string(out))
		}
	}
}

func (b *box) sh(script string) string { b.t.Helper(); return b.as("", script) }

func (b *box) export() []byte {
	b.t.Helper()
	var layer bytes.Buffer
	must(b.t, b.ExportLayer(b.ctx, &layer, 1<<30))
	return layer.Bytes()
}

func (b *box) with(layer []byte, leftOut int) *box {
	b.t.Helper()
	n, err := b.ImportLayer(b.ctx, bytes.NewReader(layer))
	must(b.t, err)
	equal(b.t, "the number left out", n, leftOut)
	return b
}

// members lists a layer as archive/tar reads it.
func members(t *testing.T, layer []byte) string {
	t.Helper()
	var names []string
	for r := tar.NewReader(bytes.NewReader(layer)); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(names, " ")
		}
		must(t, err)
		names = append(names, h.Name)
	}
}
