package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const day = 24 * time.Hour

func TestANewerFormatIsRefused(t *testing.T) {
	s := newLease(t).store
	must(t, fstree.WriteJSON(s.path("store.json"), about{version + 1}))
	_, err := Open(s.dir)
	refused(t, err, sandbox.Unsupported, "format 2", "upgrade")
}

func TestNames(t *testing.T) {
	t.Parallel()
	l := newLease(t)
	one, two := built(t, l, "one"), built(t, l, "two")
	must(t, l.SetName(Name{Name: "docker.io/library/debian", Image: one.ID, Source: Imported}))
	must(t, l.SetName(Name{Name: "debian:latest", Image: two.ID, Source: Built, Host: sandbox.HostUse{Trusted: true}}))
	for _, name := range []string{"debian", "library/debian", "index.docker.io/library/debian:latest"} {
		if n, _ := l.Find(name); n.Name != "debian:latest" || n.Image != two.ID || n.Project != "project" || n.Bytes != two.Bytes || !n.Host.Trusted || n.CreatedAt.IsZero() || n.UsedAt.IsZero() {
			t.Errorf("%s is %+v", name, n)
		}
	}
	other := l.store.Lease("../other")
	refused(t, other.SetName(Name{Name: "a", Image: one.ID}), sandbox.NotFound)
	refused(t, other.RemoveName("debian"), sandbox.NotFound)
	must(t, other.SetName(Name{Name: "a", Image: built(t, other, "one").ID}))
	if all := l.store.Names(""); len(all) != 2 || all[0].Project != "../other" || len(l.store.Names("project")) != 1 {
		t.Errorf("the names are %+v", all)
	}
	for _, name := range []string{"", "../x", "a b", "debian@" + one.ID, two.ID, strings.Repeat("a", 2000)} {
		refused(t, l.SetName(Name{Name: name, Image: one.ID, Source: Built}), sandbox.Invalid)
	}
	must(t, l.RemoveName("debian"))
	if n, ok := l.Find("debian"); ok {
		t.Errorf("%+v is still there", n)
	}
}

func TestWhatIsMadeFromLayersIsMadeOnce(t *testing.T) {
	t.Parallel()
	l := newLease(t)
	layer := addLayer(t, l, file{Name: "says", Text: "hello"}, file{Name: "etc/passwd", Text: "caf\xe9"})
	img := sure(l.Put(configOf(layer)))
	disk, dir := sure(l.Disk(t.Context(), img)), sure(l.Dir(t.Context(), img))
	sure(l.Facts(t.Context(), img))
	if string(sure(os.ReadFile(filepath.Join(dir, "says")))) != "hello" || !fstree.Exists(filepath.Join(dir, "tmp/.paddock")) || sure(os.Stat(disk)).Mode() != 0o644 {
		t.Errorf("%s or %s is not ready to start from", dir, disk)
	}
	intact(t, l.store, 0)

	must(t, os.WriteFile(l.LayerPath(layer.DiffID), []byte("no longer a tar"), 0o600))
	img.Config.Config.User = "another"
	changed := sure(l.Put(img.Config))
	if changed.ID == img.ID || sure(l.Put(img.Config)).ID != changed.ID {
		t.Error("the ID does not follow the configuration")
	}
	if sure(l.Disk(t.Context(), changed)) != disk || sure(l.Dir(t.Context(), changed)) != dir || sure(l.Facts(t.Context(), changed)).Passwd != "caf\xe9" {
		t.Error("other settings gave other files")
	}
}

func TestFailuresLeaveNoDraft(t *testing.T) {
	t.Parallel()
	l := newLease(t)
	img, broke := built(t, l, "x"), errors.New("broke")
	if _, err := l.AddLayer(t.Context(), func(io.Writer) error { return broke }); !errors.Is(err, broke) {
		t.Errorf("got %v", err)
	}
	l.store.limits.spare = 1 << 60
	_, err := l.AddLayer(t.Context(), func(w io.Writer) error { _, err := io.WriteString(w, noise); return err })
	refused(t, err, sandbox.NoSpace)
	_, err = l.Disk(t.Context(), img)
	refused(t, err, sandbox.NoSpace)
	intact(t, l.store, 0)
}

func TestStepsAndCachesAreTheProjects(t *testing.T) {
	t.Parallel()
	l := newLease(t)
	other, layer := l.store.Lease("other"), addLayer(t, l, file{Name: "a"})
	must(t, l.PutStep("../key", []byte("value"), layer))
	if value, layers, ok := l.Step("../key"); !ok || string(value) != "value" || !slices.Equal(layers, []Layer{layer}) {
		t.Errorf("got %q, %v", value, layers)
	}
	_, _, shared := other.Step("../key")
	must(t, os.Remove(l.LayerPath(layer.DiffID)))
	if _, _, ok := l.Step("../key"); ok || shared {
		t.Errorf("found with its layer gone: %v; by another project: %v", ok, shared)
	}

	dir, release, err := l.CacheDir(t.Context(), "go")
	must(t, err)
	if theirs, _, err := other.CacheDir(t.Context(), "go"); err != nil || theirs == dir {
		t.Errorf("another project got %s, %v", theirs, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, _, err := l.CacheDir(sandbox.WithReporter(ctx, func(sandbox.Progress) { cancel() }), "go"); !errors.Is(err, context.Canceled) {
		t.Errorf("while it was held: %v", err)
	}
	if again, _, err := l.CacheDir(sandbox.WithReporter(t.Context(), func(sandbox.Progress) { release() }), "go"); again != dir {
		t.Errorf("once it was free: %s, %v", again, err)
	}
}

func TestCollect(t *testing.T) {
	t.Parallel()
	l := newLease(t)
	s, paths, ids := l.store, map[string]string{}, map[string]string{}
	for _, kind := range []string{"leased", "in use", Pulled, Built, "unnamed", "removed", "renamed"} {
		img := built(t, l, kind)
		paths[kind], ids[kind] = sure(l.Disk(t.Context(), img)), img.ID
	}
	for name, kind := range map[string]string{Pulled: Pulled, Built: Built, "removed": "removed", "old": "renamed", "new": "renamed", "running": "in use"} {
		must(t, l.SetName(Name{Name: name, Image: ids[kind], Source: kind}))
	}
	for _, name := range []string{"removed", "old", "running"} {
		must(t, l.RemoveName(name))
	}
	sure(l.Get(ids["removed"])) // which does not bring it back
	step := addLayer(t, l, file{Name: "step"})
	must(t, l.PutStep("key", nil, step))
	paths["step"], paths["stray"] = l.LayerPath(step.DiffID), l.LayerPath(addLayer(t, l, file{Name: "stray"}).DiffID)
	paths["cache"], _, _ = l.CacheDir(t.Context(), "key")
	l.Release()
	l = s.Lease("project")
	sure(l.Get(ids["leased"]))

	for _, c := range []struct {
		after time.Duration
		gone  []string
	}{{0, []string{"removed", "stray"}}, {6 * day, nil}, {8 * day, []string{"cache", "step", "unnamed"}}, {29 * day, nil}, {31 * day, []string{Pulled}}, {999 * day, nil}} {
		freed := sure(s.Collect([]string{ids["in use"]}, time.Now().Add(c.after)))
		var gone []string
		for kind, path := range paths {
			if !fstree.Exists(path) {
				gone = append(gone, kind)
				delete(paths, kind)
			}
		}
		if slices.Sort(gone); !slices.Equal(gone, c.gone) || (freed > 0) != (len(gone) > 0) {
			t.Errorf("after %v, %q went, with %d bytes; want %q", c.after, gone, freed, c.gone)
		}
	}
	for kind := range paths {
		says(t, l, sure(l.Get(ids[kind])), kind)
	}
	must(t, errors.Join(l.RemoveName(Built), l.RemoveName("new")))
	l.Release()
	sure(s.Collect(nil, time.Now().Add(8*day)))
	must(t, filepath.WalkDir(s.dir, func(path string, d os.DirEntry, err error) error {
		if err == nil && !d.IsDir() && d.Name() != "store.json" {
			t.Errorf("%s is left", path)
		}
		return err
	}))
}

func TestCollectTakesNothingFromALease(t *testing.T) {
	t.Parallel()
	s := newLease(t).store
	ctx, stop := context.WithCancel(t.Context())
	var collector sync.WaitGroup
	defer collector.Wait()
	defer stop()
	collector.Go(func() {
		for ctx.Err() == nil {
			if _, err := s.Collect(nil, time.Now().Add(999*day)); err != nil {
				t.Error(err)
			}
		}
	})
	for i := range 20 {
		l, text := s.Lease("project"), fmt.Sprint(i%2)
		img := built(t, l, text)
		must(t, l.SetName(Name{Name: "app", Image: img.ID, Source: Built}))
		l.Release()
		l = s.Lease("project")
		says(t, l, sure(l.Pull(ctx, "app", Remote{})), text)
		l.Release()
	}
}
