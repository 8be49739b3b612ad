package dockerfile

import (
	"archive/tar"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestChangesBecomeALayer(t *testing.T) {
	r := newRig(t, map[string]string{"d/keep": "k", "d/drop": "x", "d/edit": "old", "d/sub/x": "x", "d/todir": "f", "etc/hosts": "h"})
	capable, private, tmp := regular("d/edit", "new"), directory("d/todir"), directory("tmp")
	capable.Uid, capable.Mode, capable.PAXRecords = 5, 0o4755, map[string]string{"SCHILY.xattr.security.capability": "c"}
	private.Mode, tmp.Mode = 0o700, 0o1777
	r.inside = func(Job) ([]member, error) {
		return []member{
			directory("."), kept("d", "etc", "tmp", "var"),
			directory("d"), kept("keep", "todir"), capable, link(tar.TypeLink, "d/hard", "d/edit"), private, kept(), link(tar.TypeChar, "d/null", ""),
			directory("etc"), kept(), regular("etc/resolv.conf", "sandbox's"),
			tmp, kept(".paddock"), directory("proc"), regular("proc/x", "x"),
			directory("var"), kept("cache"), directory("var/cache"), kept(), regular("var/cache/x", "x"),
		}, nil
	}
	img := r.build("FROM scratch\nCOPY . /\nRUN --mount=type=cache,target=/var/cache x")
	const edited = "=new@5:0#4755+security.capability"
	r.expect(img, "d/ d/edit"+edited+" d/hard"+edited+" d/keep=k d/todir/#700 etc/ etc/hosts=h")

	r.inside = func(Job) ([]member, error) { return []member{tmp, kept(".paddock"), regular("tmp/f", "f")}, nil }
	r.expect(r.build("FROM scratch\nRUN y"), "tmp/#1777 tmp/f=f")
}

func TestDamagedChangesAreNotCached(t *testing.T) {
	r := newRig(t, nil)
	for _, members := range [][]member{
		{link(tar.TypeSymlink, "l", "/etc"), regular("l/passwd", "x")},
		{regular("no/parent", "x")},
		{link(tar.TypeLink, "h", "../../etc/passwd")},
		{regular(".wh..wh..opq", "")},
		{regular(".", "")},
		{regular(strings.Repeat("n", 300), "")},
	} {
		r.inside = func(Job) ([]member, error) { return members, nil }
		_, err := r.try("FROM scratch\nRUN x")
		expectError(t, err, sandbox.Invalid, "Dockerfile:2:1")
	}
	whole := archiveOf(regular("f", strings.Repeat("x", 2000)))
	for _, cut := range []int{0, 100, 1000, len(whole) - 1024} {
		r.adjust = func(b *Builder) { b.Sandbox = exporting(whole[:cut]) }
		_, err := r.try("FROM scratch\nRUN x")
		expectError(t, err, sandbox.Invalid, "cut short")
	}
}

func TestHeredocsReachTheShell(t *testing.T) {
	r := newRig(t, nil)
	var printed string
	r.inside = func(job Job) ([]member, error) { // the scripts are the test's own, so the host's shell may run them
		script := job.Argv[2]
		for _, m := range job.Mounts {
			script = strings.Replace(script, m.Target, m.Source, 1)
		}
		out, err := exec.CommandContext(t.Context(), "/bin/sh", "-c", script).Output()
		printed = string(out)
		return nil, err
	}
	for text, want := range map[string]string{
		"RUN <<E\necho 1\necho 2\nE":                 "1\n2\n",
		"RUN <<-E\n\t#!/bin/cat\n\tx\n\tE":           "#!/bin/cat\nx\n",
		"RUN cat <<A && cat <<-'B'\na\nA\n\t$b\n\tB": "a\n$b\n",
	} {
		if r.build("FROM scratch\n" + text); printed != want {
			t.Errorf("%q printed %q", text, printed)
		}
	}
}

func TestMounts(t *testing.T) {
	fsck := testenv.Tool(t, "fsck.erofs")
	r := newRig(t, map[string]string{"a": "a", "hidden": "h", ".dockerignore": "hidden", "root/var/run": "-> /run", "root/t/old": "o"})
	const start = "FROM scratch AS other\nCOPY a /seed/o\nFROM scratch\nCOPY root /\nWORKDIR /w\n"
	disk := filepath.Join(t.TempDir(), "disk")
	seen := make(map[string]string)
	r.inside = func(job Job) ([]member, error) {
		for _, m := range job.Mounts {
			data, _ := os.ReadFile(m.Source)
			names, _ := os.ReadDir(m.Source)
			for _, name := range names {
				data = append(data, name.Name()+" "...)
			}
			if seen[m.Target] = string(data); m.Writable {
				seen[m.Target] += "rw"
				must(t, os.WriteFile(filepath.Join(m.Source, "left"), nil, 0o644))
			}
		}
		return nil, exec.CommandContext(t.Context(), fsck, "--overwrite", "--extract="+disk, job.Disk).Run()
	}
	img := r.build(start + "RUN --mount=target=. --mount=source=a,target=/one --mount=from=other,source=/seed,target=/o,rw --mount=type=tmpfs,target=/t " +
		"--mount=type=cache,id=c,target=/var/run/c --mount=type=cache,from=other,source=seed,target=deps --mount=type=secret,id=s x")
	r.expect(img, "t/ t/old=o var/ var/run->/run w/")
	want := map[string]string{"/w": ".dockerignore a deps root ", "/one": "a", "/o": "o rw", "/run/c": "rw", "/w/deps": "o rw"}
	if !reflect.DeepEqual(seen, want) || !reflect.DeepEqual(r.jobs[0].Omit, []string{"/t"}) || len(r.notices) != 1 {
		t.Errorf("it saw %q, omitted %q and said %q", seen, r.jobs[0].Omit, r.notices)
	}
	for name, there := range map[string]bool{"one": true, "run/c": true, "proc": true, "t": true, "t/old": false} {
		if _, err := os.Lstat(filepath.Join(disk, name)); (err == nil) != there {
			t.Errorf("%s on the disk: %v", name, err)
		}
	}
	if _, err := os.Stat(filepath.Join(r.dir, "deps")); err == nil {
		t.Error("the context was changed")
	}
	for realm, want := range map[string]string{r.dir: "left rw", "another": "rw"} {
		r.adjust = func(b *Builder) { b.Realm = realm }
		if r.build("FROM scratch\nRUN --mount=type=cache,id=c,target=/c x"); seen["/c"] != want {
			t.Errorf("the cache has %q, want %q", seen["/c"], want)
		}
	}
}

func TestStepsWithNoDockerfile(t *testing.T) {
	r := newRig(t, map[string]string{"feature/install.sh": "1"})
	base := r.build("FROM scratch\nENV A=1\nWORKDIR /w\nUSER 5")
	r.inside = func(job Job) ([]member, error) {
		if job.Stdout != nil {
			_, _ = io.WriteString(job.Stdout, job.User+job.Dir+job.Env["A"]+job.Env["B"])
			return nil, nil
		}
		data, err := os.ReadFile(filepath.Join(job.Mounts[0].Source, "install.sh"))
		return []member{regular("installed", string(data))}, err
	}
	steps := func() (image.Image, bool) {
		b, files := r.builder(), r.files()
		img, err := b.Run(t.Context(), base, Command{Argv: []string{"x"}, With: []Source{{Files: files, From: "feature", To: "/f", Mode: 0o755}}})
		must(t, err)
		img, err = b.Copy(t.Context(), img, Source{Data: []byte("d"), To: "/s/d", Mode: 0o400}, Source{Files: files, From: "feature", To: "/w", Owner: "6:7"})
		must(t, err)
		img, err = b.MakeDirs(t.Context(), img, "8", "/w", "/v/v")
		must(t, err)
		if out, err := b.Output(t.Context(), img, Command{Argv: []string{"x"}, Env: map[string]string{"B": "2"}}); err != nil || string(out) != "5/w12" {
			t.Errorf("it printed %q: %v", out, err)
		}
		return img, b.Ran()
	}
	first, _ := steps()
	if r.expect(first, "installed=1 s/ s/d=d#400 v/@8:8 v/v/@8:8 w/ w/install.sh=1@6:7"); !reflect.DeepEqual(first.Config.Config, base.Config.Config) {
		t.Errorf("the configuration became %+v", first.Config.Config)
	}
	if again, ran := steps(); ran || again.ID != first.ID {
		t.Error("it was not cached")
	}
	r.write("feature/install.sh", "2")
	if changed, _ := steps(); !strings.Contains(r.listing(changed), "installed=2") {
		t.Error("a changed file was not seen")
	}
	r.inside = func(job Job) ([]member, error) {
		_, err := job.Stdout.Write(make([]byte, maxOutput+1))
		return nil, err
	}
	_, err := r.builder().Output(t.Context(), base, Command{Title: "probe", Argv: []string{"y"}})
	expectError(t, err, sandbox.Exhausted, "probe: it printed more")
}
