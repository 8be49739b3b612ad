package buildfiles

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func snapshotOf(t *testing.T, repo testenv.Repo, o checkout.Options) *Files {
	t.Helper()
	source, err := checkout.Find(t.Context(), repo.Dir)
	must(t, err)
	o.Scratch = t.TempDir()
	s, err := source.Snapshot(t.Context(), o)
	must(t, err)
	f, err := FromSnapshot(t.Context(), s)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func dirOf(t *testing.T, dir string) *Files {
	t.Helper()
	f, err := FromDir(dir)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

// describe adds to found the kind and content of all that is in dir, less .git.
func describe(t *testing.T, f *Files, dir string, found map[string]string) map[string]string {
	t.Helper()
	names, err := f.Names(dir)
	must(t, err)
	for _, base := range names {
		if base == ".git" {
			continue
		}
		name := path.Join(dir, base)
		e, err := f.Lstat(name)
		must(t, err)
		if found[name] = (e.Mode &^ 0o077).String() + e.Link; e.Mode.IsDir() {
			describe(t, f, name, found)
		} else if e.Mode.IsRegular() {
			must(t, f.Open(name, func(size int64, content io.Reader) error {
				data, err := io.ReadAll(content)
				if found[name] += string(data); int64(len(data)) != size {
					t.Errorf("%s has %d bytes, and not %d", name, len(data), size)
				}
				return err
			}))
		}
	}
	return found
}

func TestASnapshotHasWhatItsCheckoutHas(t *testing.T) {
	repo := testenv.NewFullRepo(t)
	repo.Sh(`echo '*.bat text eol=crlf' >>.gitattributes; printf 'a\r\nb\r\n' >dir/run.bat; printf 'a\nb\n' >dir/run.sh; echo x >tool; chmod +x tool; ln -s dir/b.txt link
		echo new >'lib/a new file'; mkdir logs; echo carried >logs/in.log; ln -s in.log logs/link.log`)
	f := snapshotOf(t, repo, checkout.Options{Carry: []string{".env", "logs"}})
	got, want := describe(t, f, ".", map[string]string{}), describe(t, dirOf(t, repo.Dir), ".", map[string]string{})
	if !reflect.DeepEqual(got, want) {
		t.Errorf("they differ in %q", testenv.Differing(got, want))
	}
	if data, err := f.Read("big.bin", 1<<20); err != nil || !strings.HasSuffix(string(data), "\n2000\n") {
		t.Errorf("the large file is %.40q: %v", data, err)
	}
	if _, err := f.Lstat(".git"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf(".git: %v", err)
	}
	digest := func(f *Files, name string) string {
		text, err := f.Digest(name)
		must(t, err)
		return text
	}
	if digest(f, "dir/run.sh") == digest(f, "dir/run.bat") {
		t.Error("one blob has one digest, whatever its line endings become")
	}
	before := map[string]string{"big.bin": "", "a.txt": "", "dir/run.bat": "", ".env": ""}
	for name := range before {
		before[name] = digest(f, name)
	}
	repo.Sh(`rm -r .git/lfs/objects; echo other >.env`)
	if digest(snapshotOf(t, repo, checkout.Options{Ref: "HEAD"}), "big.bin") == before["big.bin"] {
		t.Error("a pointer has the digest of its content")
	}
	repo.Sh(`echo '*.bat eol=lf' >dir/.gitattributes`)
	f = snapshotOf(t, repo, checkout.Options{Carry: []string{".env"}})
	for name, same := range map[string]bool{"a.txt": true, "dir/run.bat": false, ".env": false} {
		if (digest(f, name) == before[name]) != same {
			t.Errorf("%s should have kept its digest: %v", name, same)
		}
	}
}

func TestReadAndList(t *testing.T) {
	repo := testenv.NewRepo(t, map[string]string{"d/e/f": "text", "large": strings.Repeat("x", 1<<20)})
	outside := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(outside, nil, 0o644))
	repo.Sh("ln -s d/e in; ln -s ../../large d/e/up; ln -s loop d/loop; ln -s " + outside + " d/abs; ln -s ../../../../../.." + outside + " d/rel")
	for _, f := range []*Files{snapshotOf(t, repo, checkout.Options{}), dirOf(t, repo.Dir)} {
		for name, want := range map[string]string{"in/up": "limit", "d/abs": "outside", "d/rel": "outside", "../x": "outside", outside: "outside", "d/loop": "links", "d": "not a regular file"} {
			if _, err := f.Read(name, 100); sandbox.CodeOf(err) != sandbox.Invalid || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: %v, want %q", name, err, want)
			}
		}
		for _, name := range []string{"none", "d/none/f", "large/f"} {
			if _, err := f.Read(name, 100); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s: %v", name, err)
			}
		}
		for _, name := range []string{"in/f", "./in/../e//f"} {
			if data, err := f.Read(name, 4); err != nil || string(data) != "text" {
				t.Errorf("%s is %q: %v", name, data, err)
			}
		}
		if names, err := f.List(""); err != nil || !strings.HasSuffix(strings.Join(names, " "), "d/ in/ large") {
			t.Errorf("the top has %q: %v", names, err)
		}
	}
}

func TestNoCommitIsNoFiles(t *testing.T) {
	if names, err := snapshotOf(t, testenv.NewRepo(t, nil), checkout.Options{}).List("."); err != nil || len(names) > 0 {
		t.Errorf("it has %q: %v", names, err)
	}
}

func TestATreeWithAForbiddenNameIsRefused(t *testing.T) {
	repo := testenv.NewRepo(t, map[string]string{"a": "a"})
	for _, name := range []string{"..", ".GIT"} {
		commit := repo.Sh(`git commit-tree -m odd $(printf '040000 tree %s\t` + name + `\n' $(git rev-parse HEAD:) | git mktree)`)
		if _, err := snapshotOf(t, repo, checkout.Options{Ref: commit}).List("."); sandbox.CodeOf(err) != sandbox.Invalid {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAFileMustStillMatchItsDigest(t *testing.T) {
	dir := t.TempDir()
	f := dirOf(t, dir)
	must(t, os.WriteFile(filepath.Join(dir, "a"), []byte("1"), 0o644))
	_, err := f.Digest("a")
	must(t, errors.Join(err, os.WriteFile(filepath.Join(dir, "a"), []byte("2"), 0o644)))
	if err := f.Open("a", func(int64, io.Reader) error { return nil }); sandbox.CodeOf(err) != sandbox.Conflict {
		t.Errorf("got %v", err)
	}
}
