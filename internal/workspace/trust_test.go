package workspace

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestPlantedProgramsNeverRunOnTheHost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ plant, control string }{
		"hook":      {"cp $p .git/hooks/reference-transaction", "git branch control"},
		"hooksPath": {"mkdir h; cp $p h/reference-transaction; git config core.hooksPath h", "git branch control"},
		"fsmonitor": {"git config core.fsmonitor $p", "git status"},
		"filter":    {"git config filter.f.clean $p; echo '* filter=f' >.gitattributes", "git hash-object a"},
		"include":   {"git config -f more core.fsmonitor $p; git config include.path ../more", "git status"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, false)
			f.place()
			// The program leaves a mark unless it was started through the Runner.
			dir := testenv.Dir(t)
			f.sh(dir, `printf '#!/bin/sh\ntest -n "$INSIDE" || touch %s/ran\n' "$PWD" >program; chmod +x program`)
			f.inside("commit x; echo e >a; p=" + dir + "/program; " + c.plant)
			o, err := f.w.Save(t.Context(), f.through(func(ctx context.Context, call git.Call) (int, error) {
				call.Env = append(call.Env, "INSIDE=1")
				return f.run(ctx, call)
			}), roomy)
			check(t, errors.Join(err, f.w.Unlink()))
			equal(t, "the branch", o.Branch, testBranch)
			equal(t, "the marks after a save", f.sh(dir, "ls"), "program")
			f.inside(c.control)
			equal(t, "the marks after plain git", f.sh(dir, "ls"), "program\nran")
		})
	}
}

// lying returns a Runner that alters what one git command prints.
func (f *fixture) lying(command string, alter func(honest string) string) git.Runner {
	return func(ctx context.Context, call git.Call) (int, error) {
		if !slices.Contains(call.Args, command) {
			return f.run(ctx, call)
		}
		var honest bytes.Buffer
		stdout := call.Stdout
		call.Stdout = &honest
		if status, err := f.run(ctx, call); status != 0 || err != nil {
			return status, err
		}
		_, err := io.WriteString(stdout, alter(honest.String()))
		return 0, err
	}
}

// refuses checks that a save fails and leaves no trace.
func (f *fixture) refuses(run git.Runner, limit int64) {
	f.t.Helper()
	before := f.readTree(f.source)
	if o, err := f.w.Save(f.t.Context(), f.through(run), limit); err == nil || o.Covers("a") || o.Covers(".git/HEAD") {
		f.t.Errorf("got %+v and %v, want an error and nothing covered", o.Saved, err)
	}
	f.onlyAdded(before)
	equal(f.t, "the sandbox's directory", f.sh(f.w.Dir, "ls"), "refs\nworkspace")
}

func TestLiesFailTheSaveAndChangeNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false)
	f.place()
	head := f.inside("commit x; echo e >a; git rev-parse HEAD")
	blob := f.inside("git rev-parse HEAD:x")
	say := func(text string) func(string) string { return func(string) string { return text } }
	add := func(text string) func(string) string { return func(honest string) string { return honest + text } }
	for name, run := range map[string]git.Runner{
		"garbage status":    f.lying("status", say("garbage")),
		"empty status":      f.lying("status", say("")),
		"garbage HEAD":      f.lying("status", say("# branch.oid --all\x00")),
		"garbage files":     f.lying("ls-files", say("some garbage")),
		"garbage refs":      f.lying("for-each-ref", say("garbage")),
		"escaping ref":      f.lying("for-each-ref", add(head+" refs/../../heads/main\n")),
		"malformed ref":     f.lying("for-each-ref", add(head+" refs/heads/x.lock\n")),
		"ref within a ref":  f.lying("for-each-ref", add(head+" refs/heads/x\n"+head+" refs/heads/x/y\n")),
		"overlong ref":      f.lying("for-each-ref", add(head+" refs/heads/"+strings.Repeat("x", 300)+"\n")),
		"missing object":    f.lying("for-each-ref", add(strings.Repeat("1", 40)+" refs/heads/x\n")),
		"garbage commit":    f.lying("commit-tree", say("--all")),
		"blob for a commit": f.lying("commit-tree", say(blob)),
		"garbage pack":      f.lying("pack-objects", say("garbage")),
		"no pack":           f.lying("pack-objects", say("")),
		"cut pack":          f.lying("pack-objects", func(pack string) string { return pack[:len(pack)-30] }),
		"empty pack":        f.lying("pack-objects", say(f.inside("git pack-objects -q --stdout </dev/null; echo"))),
		"incomplete pack":   f.lying("pack-objects", say(f.inside("git rev-parse HEAD | git pack-objects -q --stdout; echo"))),
		"broken link":       func(context.Context, git.Call) (int, error) { return 0, io.ErrUnexpectedEOF },
		"always failing":    func(context.Context, git.Call) (int, error) { return 1, nil },
	} {
		t.Run(name, func(t *testing.T) {
			sub := *f
			sub.t = t
			sub.refuses(run, roomy)
		})
	}
	f.refuses(f.run, 100)
	f.savesAll()
}

func TestDangerousTreesAreRefused(t *testing.T) {
	t.Parallel()
	for _, name := range []string{".git", ".GIT", "..", "git~1"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, false)
			f.place()
			f.inside(`tree=$(printf '040000 tree %s\t` + name + `\n' $(git rev-parse HEAD:dir) | git mktree)
				git branch bad $(git commit-tree -m bad $tree)`)
			f.refuses(f.run, roomy)
		})
	}
}

func TestLeftoversOfACrashedSaveVouchForNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false)
	f.place()
	f.inside("commit x; mkdir ../scratch; cp -r .git/objects ../scratch")
	commitOnly := f.inside("git rev-parse HEAD | git pack-objects -q --stdout; echo")
	f.refuses(f.lying("pack-objects", func(string) string { return commitOnly }), roomy)
}

func TestSourcesHooksDoNotRun(t *testing.T) {
	eachKind(t, func(t *testing.T, f *fixture) {
		f.atSource(`mkdir -p .git/hooks; for hook in reference-transaction post-checkout post-index-change; do
			printf '#!/bin/sh\ntouch %s/ran\n' "$PWD" >.git/hooks/$hook; chmod +x .git/hooks/$hook; done`)
		f.place()
		f.inside("echo e >a")
		f.savesAll()
		equal(t, "the marks before and after plain git", f.atSource("find . -name ran; git branch control; ls ran"), "ran")
	})
}
