package drivertest

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// remove also fetches work that the daemon holds, as the paddock command does.
func (r *rig) remove(b box) client.Removal {
	r.Helper()
	removal, err := r.api.Remove(r.ctx, b.ID)
	if r.must(err); !removal.Held {
		return removal
	}
	removal.Saved, removal.Remains = b.fetchWork(), nil
	r.must(r.api.ReleaseWork(r.ctx, b.ID))
	if remains, err := r.api.GetRemains(r.ctx, b.ID); client.CodeOf(err) != client.CodeNotFound {
		r.must(err)
		removal.Remains = &remains
	}
	return removal
}

func (b box) fetchWork() client.Saved {
	b.r.Helper()
	saved, err := b.r.api.Import(b.r.ctx, b.ID, b.Repo)
	b.r.must(err)
	return saved
}

func (b box) save() client.Saved {
	b.r.Helper()
	saved, err := b.r.api.Save(b.r.ctx, b.ID)
	if b.r.must(err); saved.Held {
		return b.fetchWork()
	}
	return saved
}

// savedFile returns the file named "file" as it was last saved.
func (b box) savedFile(repo testenv.Repo) string {
	b.r.Helper()
	if b.Held {
		b.fetchWork()
	}
	return repo.Git("show", "paddock/"+b.Name+":file")
}

func (r *rig) read(name string) string {
	r.Helper()
	data, err := os.ReadFile(name)
	r.must(err)
	return string(data)
}

// fetch unpacks an archive whose top is named "top", and returns where that is.
func (r *rig) fetch(tar io.ReadCloser, err error) string {
	r.Helper()
	r.must(err)
	defer tar.Close()
	dir := testenv.Dir(r)
	r.must(archive.Unpack(tar, dir))
	return filepath.Join(dir, "top")
}

func savedWork(r *rig) {
	repo := testenv.NewRepo(r, map[string]string{"sub/file": "committed\n", ".gitignore": "*.secret\n"})
	repo.Write("sub/file", "edited\n")
	repo.Write("sub/untracked", "new\n")
	repo.Write("sub/key.secret", "ignored\n")
	checkout := func() string {
		return r.read(filepath.Join(repo.Dir, ".git", "index")) + r.read(filepath.Join(repo.Dir, ".git", "config")) +
			repo.Git("--no-optional-locks", "status", "--porcelain", "--branch", "--ignored") + r.read(filepath.Join(repo.Dir, "sub", "file"))
	}
	before := checkout()
	request := client.CreateRequest{Name: "work", Repo: filepath.Join(repo.Dir, "sub")}

	b := r.create(request)
	equal(r, "what it starts with", b.sh("ls; cat file; git status --porcelain; git log --format=%s | tail -n 1"), "file\nuntracked\nedited\nStart")
	equal(r, "after no change", r.remove(b).Branch, "")

	b = r.create(request)
	b.sh("echo one >one; git add one; git commit -qm 'Made inside'; echo two >two; rm untracked; echo made >out.secret")
	b.open("while :; do echo three >three.tmp; mv three.tmp ../three; echo ready; sleep 600; done").expect("ready")
	equal(r, "the checkout meanwhile", checkout(), before)
	removal := r.remove(b)
	equal(r, "branch", removal.Branch, "paddock/work")
	into := "sandbox work"
	if b.Held { // an upload is made before its sandbox
		into = "a sandbox"
	}
	equal(r, "commits", repo.Git("log", "--format=%s", "paddock/work"),
		"Uncommitted edits from sandbox work\nMade inside\nUncommitted edits carried into "+into+"\nStart")
	equal(r, "files", repo.Git("ls-tree", "-r", "--name-only", "paddock/work"), ".gitignore\nsub/file\nsub/one\nsub/two\nthree")
	equal(r, "the checkout afterwards", checkout(), before)
	repo.Git("fsck", "--strict")
	equal(r, "the ignored file", r.read(r.fetch(r.api.ReadRemains(r.ctx, b.ID, "top"))+"/sub/out.secret"), "made\n")
}

func rescuedWork(r *rig) {
	repo := testenv.NewRepo(r, map[string]string{"file": "old\n"})
	b := r.create(client.CreateRequest{Name: "dead", Repo: repo.Dir})
	b.sh("echo new >file; mkdir shut; echo hidden >shut/file; chmod 0 shut/file shut")
	waiting := b.open("sleep 600")
	b.signalFromOutside(syscall.SIGKILL)
	if event, err := waiting.Next(); client.CodeOf(err) != client.CodeNotRunning {
		r.Errorf("a command in it ended with %+v, %v", event.Exit, err)
	}
	equal(r, "state", b.state().State, client.StateStopped)
	equal(r, "branch", r.remove(b).Branch, "paddock/dead")
	equal(r, "files", repo.Git("show", "paddock/dead:file", "paddock/dead:shut/file"), "new\nhidden")
}

func unsavedWork(r *rig) {
	repo := testenv.NewRepo(r, map[string]string{"file": "old\n"})
	b := r.create(client.CreateRequest{Name: "kept", Repo: repo.Dir})
	b.sh("echo new >file")
	gitDir := filepath.Join(repo.Dir, ".git")
	r.must(os.Rename(gitDir, gitDir+"-moved"))
	_, err := r.api.Remove(r.ctx, b.ID)
	equal(r, "with the repository gone", client.CodeOf(err), client.CodeUnsaved)
	equal(r, "state", b.state().State, client.StateStopped)
	r.must(os.Rename(gitDir+"-moved", gitDir))
	equal(r, "branch", r.remove(b).Branch, "paddock/kept")
	equal(r, "the edit", repo.Git("show", "paddock/kept:file"), "new")
}

func realProject(r *rig) {
	testenv.Tool(r, "make")
	testenv.Tool(r, "cc")
	repo := testenv.NewRepo(r, map[string]string{
		"Makefile":   "test: sum\n\t./sum >result\n\tgrep 42 result\nsum: main.o sum.o\n",
		"main.c":     "#include <stdio.h>\nint sum(int, int);\nint main(void) { printf(\"%d\\n\", sum(40, 2)); }\n",
		"sum.c":      "int sum(int a, int b) { return a - b; }\n",
		".gitignore": "*.o\nsum\nresult\n",
	})
	b := r.create(client.CreateRequest{Name: "fix", Repo: repo.Dir})
	equal(r, "the test before the fix", b.try("make -j2 test").ExitCode, 2)
	b.sh("sed -i 's/a - b/a + b/' sum.c; make -B -j2 test")
	r.remove(b)
	equal(r, "the change", repo.Git("diff", "--numstat", "main", "paddock/fix"), "1\t1\tsum.c")
}

func files(r *rig) {
	b, from := r.empty(), testenv.Dir(r)
	const content = "\x00\xff binary\r\n"
	r.must(os.Mkdir(from+"/a dir", 0o755), os.WriteFile(from+"/a dir/run", []byte(content), 0o755), os.Symlink("a dir/run", from+"/link"))
	var tar bytes.Buffer
	r.must(archive.PackPath(&tar, from, "tree"))
	r.must(r.api.WriteArchive(r.ctx, b.ID, "new/place", &tar))
	equal(r, "inside", b.sh(`cd new/place/tree; test -x link -a -O 'a dir/run'; readlink link; printf more >>link`), "a dir/run")
	info, err := r.api.Stat(r.ctx, b.ID, "new/place/tree/link")
	r.must(err)
	equal(r, "size", info.SizeBytes, int64(len(content+"more")))
	equal(r, "back on the host", r.read(r.fetch(r.api.ReadArchive(r.ctx, b.ID, "new/place/tree", "top"))+"/link"), content+"more")
	_, err = r.api.ReadArchive(r.ctx, b.ID, "absent", "top")
	equal(r, "a missing file", client.CodeOf(err), client.CodeNotFound)
}

func bundledWork(r *rig) {
	const commit = "git -c user.name=Test -c user.email=test@example.com commit -qm"
	b := r.create(client.CreateRequest{TTLSeconds: r.brief()})
	b.sh("git init -qb main; echo one >file; git add file; " + commit + " First; git branch other; echo two >file")
	b.awaitEntry("sandbox.remove")
	remains, err := r.api.GetRemains(r.ctx, b.ID)
	r.must(err)
	equal(r, "how long it is kept", remains.ExpiresAt.Sub(remains.EndedAt), 7*24*time.Hour)
	equal(r, "the branch", remains.Branch, "paddock/"+b.Name)
	bundle, err := r.api.ReadBundle(r.ctx, b.ID)
	r.must(err)
	defer bundle.Close()
	data, err := io.ReadAll(bundle)
	r.must(err)
	here := testenv.NewRepo(r, nil)
	here.Write("work.bundle", string(data))
	here.Git("clone", "--quiet", "work.bundle", "clone")
	equal(r, "the edit, the commit under it, and the other branch",
		here.Git("-C", "clone", "show", "HEAD:file", "HEAD^:file")+fmt.Sprint(strings.Contains(here.Git("bundle", "list-heads", "work.bundle"), "/heads/other")), "two\nonetrue")

	// What git cannot read is still all there as files.
	torn := r.empty()
	torn.sh("git init -q; echo kept >file; echo junk >.git/HEAD")
	removal, err := r.api.Remove(r.ctx, torn.ID)
	r.must(err)
	equal(r, "a bundle of a torn repository", removal.Remains.BundleBytes, 0)
	nested := r.empty()
	nested.sh("git init -q project")
	nestedRemoval, err := r.api.Remove(r.ctx, nested.ID)
	r.must(err)
	equal(r, "files last as a bundle does if they stand in for one", fmt.Sprint(removal.Remains.Pinned, nestedRemoval.Remains.Pinned, remains.Pinned), "true true false")
	files, err := r.api.ReadRemains(r.ctx, torn.ID, ".")
	r.must(err)
	defer files.Close()
	data, err = io.ReadAll(files)
	r.must(err)
	r.contains("its files", string(data), "kept\n")
}
