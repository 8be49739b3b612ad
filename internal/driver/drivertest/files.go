package drivertest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing/iotest"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func (b box) write(path, content string) client.FileInfo {
	b.r.Helper()
	info, err := b.r.api.WriteFile(b.r.ctx, b.ID, path, strings.NewReader(content), 0)
	b.r.must(err)
	return info
}

func (b box) read(path string) string {
	b.r.Helper()
	content, err := b.r.api.ReadFile(b.r.ctx, b.ID, path)
	b.r.must(err)
	defer content.Close()
	data, err := io.ReadAll(content)
	b.r.must(err)
	return string(data)
}

func readAndWrite(r *rig) {
	b := r.empty()
	random := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{2}).Read(random) // it never fails
	for path, content := range map[string]string{"new/deep/random": string(random), "empty": "", "a b&c=%41+é\n?#": "odd"} {
		equal(r, "the size of "+path, b.write(path, content).SizeBytes, int64(len(content)))
		equal(r, "the content of "+path, b.read(path) == content, true)
	}
	equal(r, "what a command sees", b.sh(`test -O new/deep; test -O empty; stat -c %a empty; cat a\ *`), "644\nodd")

	_, err := r.api.WriteFile(r.ctx, b.ID, "script", strings.NewReader("echo one"), 0o750)
	r.must(err)
	b.sh("ln -s ../script new/link; mkfifo pipe")
	equal(r, "the mode after a write through a link", b.write("new/link", "echo two").Mode, 0o750)
	equal(r, "the file behind it", b.sh("test -L new/link; ./script"), "two")

	b.sh("ln -s new/deep shortcut")
	equal(r, "a path back out of a link", b.read("shortcut/../link"), "echo two")

	torn := io.MultiReader(bytes.NewReader(random), iotest.ErrReader(errors.New("torn")))
	if _, err := r.api.WriteFile(r.ctx, b.ID, "script", torn, 0); err == nil {
		r.Error("an upload that broke off succeeded")
	}
	testenv.Eventually(r, "its temporary file is gone", func() bool { return !strings.Contains(b.sh("ls -A"), archive.TempPrefix) })
	equal(r, "the file after that", b.read("script"), "echo two")

	for path, code := range map[string]client.Code{"new": client.CodeConflict, "pipe": client.CodeConflict, "absent": client.CodeNotFound} {
		_, err := r.api.ReadFile(r.ctx, b.ID, path)
		equal(r, "reading "+path, client.CodeOf(err), code)
	}
	refusals := map[string]client.Code{"new": client.CodeConflict, "pipe": client.CodeConflict, "empty/below": client.CodeConflict}
	if r.traits.OwnRoot {
		refusals["/etc/passwd"] = client.CodeRefused
	}
	for path, code := range refusals {
		_, err := r.api.WriteFile(r.ctx, b.ID, path, strings.NewReader("x"), 0)
		equal(r, "writing "+path, client.CodeOf(err), code)
	}
}

func listMoveAndRemove(r *rig) {
	b := r.empty()
	b.sh(`mkdir d; echo text >d/b; ln -s nowhere d/c; mkdir d/a; touch 'd/line
break'`)
	list := func(dir string) (names string) {
		files, err := r.api.ListDir(r.ctx, b.ID, dir)
		r.must(err)
		for _, f := range files {
			names += fmt.Sprintf("%s:%s%s ", f.Name, f.Type[:1], f.Target)
		}
		return names
	}
	equal(r, "the list", list("d"), "a:d b:f c:snowhere line\nbreak:f ")

	move := func(from, to string, overwrite bool) error {
		return r.api.Move(r.ctx, b.ID, client.MoveRequest{From: from, To: to, Overwrite: overwrite})
	}
	equal(r, "a move onto a file", client.CodeOf(move("d/c", "d/b", false)), client.CodeConflict)
	equal(r, "a move into itself", client.CodeOf(move("d", "d/a/new/d", false)), client.CodeInvalid)
	equal(r, "a move of nothing", client.CodeOf(move("absent", "new/x", false)), client.CodeNotFound)
	r.must(move("d/b", "d/line\nbreak", true), move("d", "e/f", false))
	if r.traits.OwnRoot { // these are different file systems
		r.must(move("e", "/tmp/away", false), move("/tmp/away", "e", false))
		b.sh("mkfifo e/pipe")
		equal(r, "a move that would lose a pipe", client.CodeOf(move("e", "/tmp/away", false)), client.CodeConflict)
		b.sh("rm e/pipe")
		equal(r, "what is left there", list("/tmp"), "")
	}
	equal(r, "after the moves", list(".")+list("e/f")+b.read("e/f/line\nbreak"), "e:d a:d c:snowhere line\nbreak:f text\n")

	r.must(r.api.MakeDir(r.ctx, b.ID, "kept/inner"), r.api.MakeDir(r.ctx, b.ID, "kept"))
	b.sh("ln -s ../kept e/link; ln -s kept link")
	equal(r, "removing a tree by mistake", client.CodeOf(r.api.RemoveFile(r.ctx, b.ID, "e", false)), client.CodeConflict)
	r.must(r.api.RemoveFile(r.ctx, b.ID, "e", true), r.api.RemoveFile(r.ctx, b.ID, "link/", true))
	equal(r, "removing it again", client.CodeOf(r.api.RemoveFile(r.ctx, b.ID, "e", true)), client.CodeNotFound)
	equal(r, "after the removals", list(".")+list("kept"), "kept:d inner:d ")
}

func watchFiles(r *rig) {
	b := r.empty()
	b.sh("mkdir -p old/inner")
	shallow, err := r.api.Watch(r.ctx, b.ID, "old", false)
	r.must(err)
	defer shallow.Close()
	deep, err := r.api.Watch(r.ctx, b.ID, ".", true)
	r.must(err)
	defer deep.Close()
	// A change can come with others, or twice, so this passes over those.
	expect := func(want string) {
		for {
			change, err := deep.Next()
			if r.must(err); strings.Contains(change.Path, archive.TempPrefix) {
				r.Errorf("a temporary file shows: %+v", change)
			} else if change.Type+" "+change.Path == want {
				return
			}
		}
	}
	b.sh("echo text >old/inner/file")
	expect("create old/inner/file")
	expect("write old/inner/file")
	b.write("old/inner/file", "again")
	b.write("new/deep/file", "text")
	expect("write old/inner/file")
	expect("create new/deep/file")
	b.sh("mv new moved")
	expect("rename new")
	expect("create moved/deep/file")
	b.sh("rm moved/deep/file; mkdir old/beside")
	expect("remove moved/deep/file")

	change, err := shallow.Next()
	r.must(err)
	equal(r, "the first change at the top of the other directory", change, client.FileChange{Type: "create", Path: "beside"})
	_, err = r.api.Stop(r.ctx, b.ID)
	for r.must(err); err == nil; {
		_, err = shallow.Next()
	}
	equal(r, "how a watch ends with its sandbox", client.CodeOf(err), client.CodeNotRunning)
}
