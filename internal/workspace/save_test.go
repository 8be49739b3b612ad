package workspace

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

const others = "refs/paddock/" + testID + "/"

func TestSavePutsTheFilesOnTheBranch(t *testing.T) {
	t.Parallel()
	const index = `"$(git rev-parse --git-path index)"`
	for name, c := range map[string]struct {
		script string
		kept   []string
	}{
		"commits":            {script: "commit x; commit y"},
		"edits":              {script: "echo s >a; git add a; echo u >b; echo n >new; rm dir/c"},
		"everything deleted": {script: "rm -r ./* .gitignore"},
		"amended":            {script: "echo e >a; git commit -qa --amend -m other"},
		"detached":           {script: "git checkout -q --detach; commit x"},
		"another branch":     {script: "git checkout -qb feature; commit x; echo e >a"},
		"orphan":             {script: "git checkout -q --orphan fresh; echo e >a"},
		"renamed":            {script: "git mv a z; git mv dir a"},
		"file to directory":  {script: "rm -r a dir; mkdir a; echo x >a/x; echo y >dir"},
		"directory to link":  {script: "mv dir real; ln -s real dir"},
		"links and modes":    {script: "ln -s /nonexistent l; chmod +x a; rm b; ln -s a b"},
		"odd names":          {script: oddNames},
		"odd names, tracked": {script: oddNames + `; git add .; git commit -qm odd; for n in ./*; do test -d "$n" || echo e >>"$n"; done`},
		"intent to add":      {script: "echo n | tee new gone; git add -N new gone; rm gone"},
		"untracked again":    {script: "git rm -q --cached a; echo e >a"},
		"conflict":           {script: conflict},
		"deleted .git":       {script: "commit x; rm -rf .git; echo e >a"},
		"torn index":         {script: "commit x; echo e >a; echo torn >" + index},
		"empty index":        {script: "commit x; echo e >a; : >" + index},
		"no index":           {script: "commit x; echo e >a; rm " + index},
		"stale lock":         {script: "echo e >a; touch " + index + ".lock"},
		"assume-unchanged":   {script: "git update-index --assume-unchanged a b; echo e >a; rm b"},
		"skip-worktree":      {script: "git update-index --skip-worktree a; echo e >a"},
		"same size at once":  {script: "echo eno >a"},
		"racy edit":          {script: racyEdit},
		"moved over a twin":  {script: "touch -t 202001010000 a b; git update-index --refresh; mv b a"},
		"ignored":            {script: "echo e >a; echo x >x.log", kept: []string{"x.log"}},
		"newly ignored":      {script: "git rm -q --cached a; echo a >>.gitignore", kept: []string{"a"}},
		"nested repository":  {script: "echo e >a; git init -q nest; cd nest; commit x", kept: []string{"nest/"}},
		"nested over a file": {script: "rm a; git init -q a; echo x >a/x", kept: []string{"a/"}},
		"added repository":   {script: "git init -q nest; (cd nest; commit x); git add nest", kept: []string{"nest/"}},
		"in a submodule":     {script: addGitlink + "; echo x >sub/x", kept: []string{"sub/"}},
		"refused new type":   {script: addGitlink + "; ln -sf a .gitmodules", kept: []string{".gitmodules"}},
		"names git refuses": {
			script: `echo e >a; mkdir .GIT; echo x | tee .GIT/x git~1 "$(printf '.g\342\200\214it')"; ln -s a .gitmodules`,
			kept:   []string{".GIT/", "git~1", ".g\u200cit", ".gitmodules"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, f *fixture) {
				f.place()
				f.inside(c.script)
				o := f.savesAll(c.kept...)
				equal(t, "the branch", o.Branch, testBranch)
				again, err := f.w.Save(t.Context(), f.through(f.run), roomy)
				check(t, err)
				equal(t, "the second save", again.Branch+" "+again.Commit, o.Branch+" "+o.Commit)
			})
		})
	}
}

func TestNoChangeMakesNoBranch(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"touched":          "touch a",
		"ignored file":     "echo x >x.log",
		"deleted .git":     "rm -rf .git",
		"sparse checkout":  "git update-index --skip-worktree a; rm a",
		"visiting a tag":   "git checkout -q v1",
		"visiting history": "git checkout -q HEAD~2",
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(_ *testing.T, f *fixture) {
				f.atSource("git tag -am v1 v1; commit x; echo carried >b")
				f.place()
				f.inside(script)
				f.savesNothing()
			})
		})
	}
}

func TestSaveKeepsHistory(t *testing.T) {
	eachKind(t, func(t *testing.T, f *fixture) {
		f.atSource("echo carried >b")
		f.place()
		head := f.inside("commit x; echo e >a; git rev-parse HEAD")
		f.atSource("commit meanwhile")
		f.savesAll()
		equal(t, "the history", f.atSource("git log --format=%s "+testBranch),
			"Uncommitted edits from sandbox job\nx\nUncommitted edits carried into sandbox job\nStart")
		equal(t, "the parent", f.atSource("git rev-parse "+testBranch+"~"), head)
	})
}

func TestLostHistoryIsReplacedByTheSources(t *testing.T) {
	eachKind(t, func(t *testing.T, f *fixture) {
		f.place()
		f.inside("rm -rf .git; echo e >a")
		f.savesAll()
		equal(t, "the parent", f.atSource("git rev-parse "+testBranch+"~"), f.w.Origin.Head)
	})
}

func TestCommitsLeftOnTheBranchComeBackOnIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false)
	f.place()
	tip := f.inside("commit x; git rev-parse HEAD; git checkout -q main")
	o := f.save()
	equal(t, "the save", fmt.Sprint(o.Branch, " ", o.Commit, o.Refs), testBranch+" "+tip+"[]")
}

func TestExistingBranchesNeverMove(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, during, want string }{
		"taken before":    {before: "git branch paddock/job", want: "paddock/job-2"},
		"taken meanwhile": {during: "git checkout -qb paddock/job; git branch paddock/job-2", want: "paddock/job-3"},
		"a directory":     {before: "git branch paddock/job/x", want: "paddock/job-2"},
		"named paddock":   {before: "git branch paddock; git branch paddock-job", want: "paddock-job-2"},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, f *fixture) {
				f.atSource(c.before)
				f.place()
				f.atSource(c.during)
				f.inside("echo e >a")
				equal(t, "the branch", f.savesAll().Branch, c.want)
			})
		})
	}
}

func TestLaterSavesFastForwardTheBranch(t *testing.T) {
	eachKind(t, func(t *testing.T, f *fixture) {
		f.place()
		last := f.w.Origin.Baseline
		for _, script := range []string{"echo e >a", "git checkout -q a", "echo more >a", "git commit -qam one", "commit two", "echo x >new", "echo y >new; commit three", "rm new"} {
			f.inside(script)
			o := f.savesAll()
			equal(t, "the branch after "+script, o.Branch, testBranch)
			f.atSource("git merge-base --is-ancestor " + last + " " + o.Commit + "; git merge-base --is-ancestor " + f.inside("git rev-parse HEAD") + " " + o.Commit)
			equal(t, "the same work saved again", f.savesAll().Commit, o.Commit)
			last = o.Commit
		}
	})
}

func TestLaterSaveTakesASuffixWhenTheBranchMustNotMove(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ source, inside string }{
		"checked out":           {source: "git checkout -q paddock/job"},
		"checked out elsewhere": {source: "git worktree add -q .git/side paddock/job"},
		"being rebased":         {source: "git checkout -q paddock/job; GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi main 2>&1"},
		"moved by the user":     {source: "git branch -f paddock/job main"},
		"rewritten inside":      {inside: "git commit -q --amend -m other"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, false)
			f.place()
			f.inside("commit x")
			f.savesAll()
			f.atSource(c.source)
			before := f.atSource("git rev-parse paddock/job")
			f.inside(c.inside + "\ncommit y")
			equal(t, "the branch", f.savesAll().Branch, "paddock/job-2")
			equal(t, "the first branch", f.atSource("git rev-parse paddock/job"), before)
			f.inside("commit z")
			equal(t, "the branch of a third save", f.savesAll().Branch, "paddock/job-2")
		})
	}
}

func TestLaterSaveReplacesRefsThatCannotCoexist(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false)
	f.place()
	for _, script := range []string{"commit x; git branch side", "git branch -qD side; git branch side/deeper", "git branch -qD side/deeper; git branch side"} {
		f.inside(script)
		_, err := f.w.Save(t.Context(), f.through(f.run), roomy)
		check(t, err)
	}
	equal(t, "the refs", f.atSource("git for-each-ref --format='%(refname)' refs/paddock"), "refs/paddock/sb1/heads/side")
}

func TestOtherWorkGoesUnderTheSandboxsRefs(t *testing.T) {
	t.Parallel()
	const side = "git checkout -qb side; commit x; git checkout -q -; "
	for name, c := range map[string]struct {
		script string
		want   map[string]string // the content of REF:FILE
	}{
		"branch":       {side, map[string]string{"heads/side:x": "x"}},
		"moved branch": {"git checkout -q main; commit x; git checkout -q -", map[string]string{"heads/main:x": "x"}},
		"tag":          {side + "git tag -am v v side; git branch -qD side", map[string]string{"tags/v:x": "x"}},
		"stashes":      {"echo 1 >a; git stash -q; echo 2 >n; git stash -qu", map[string]string{"stash/1:a": "1", "stash/0^3:n": "2"}},
		"index":        {"echo staged >a; git add a; echo later >a", map[string]string{"index:a": "staged"}},
		"index only":   {"echo staged >n; git add n; rm n", map[string]string{"index:n": "staged"}},
		"index, then unwatched": {
			"echo staged >a; git add a; git update-index --assume-unchanged a; echo later >a", map[string]string{"index:a": "staged"},
		},
		"a ref named index": {
			side + "git update-ref refs/index side; git branch -qD side; echo staged >n; git add n; rm n", map[string]string{"index:x": "x", "index_:n": "staged"},
		},
		"merge": {conflict, map[string]string{"pending/merge:a": "theirs"}},
		"autostash": {
			"commit x; echo aside >a; git rebase --autostash --exec false HEAD~ || test -d .git/rebase-merge",
			map[string]string{"pending/autostash:a": "aside"},
		},
		"worktree": {"git worktree add -q --detach w.log; cd w.log; commit x", map[string]string{"pending/worktree-1:x": "x"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, false)
			f.place()
			f.inside(c.script)
			o := f.save()
			equal(t, "the refs", strings.Join(o.Refs, "\n"), f.atSource("git for-each-ref --format='%(refname)' refs/paddock"))
			equal(t, "the number of refs", len(o.Refs), len(c.want))
			for file, content := range c.want {
				equal(t, file, f.atSource("git show "+others+file), content)
			}
		})
	}
}

func TestLinkedWorkspaceSavesItsIndexAndAutostash(t *testing.T) {
	t.Parallel()
	f := newFixture(t, true)
	f.place()
	f.inside("commit x; echo aside >b; git rebase --autostash --exec false HEAD~ || echo staged >a; git add a; echo later >a")
	equal(t, "whether the pointer is covered", f.savesAll().Covers(".git"), true)
	equal(t, "the files", f.atSource("git show "+others+"index:a "+others+"pending/autostash:b"), "staged\naside")
}

func TestNewRepositoryInPlaceOfTheOld(t *testing.T) {
	eachKind(t, func(t *testing.T, f *fixture) {
		f.place()
		head := f.inside("rm -rf .git; git init -q; git add .; commit x; git rev-parse HEAD")
		if o := f.savesAll(); o.Covers(".git/HEAD") != (o.Commit == head) {
			t.Errorf("the new repository should be covered exactly if its commit %s was saved; got %+v", head, o.Saved)
		}
	})
}

func TestLineEndingsAreSavedAsGitWouldCommitThem(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"attributes": "echo '* text eol=crlf' >.gitattributes; git add .; git commit -qm eol",
		"autocrlf":   "git config core.autocrlf true",
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, f *fixture) {
				f.atSource(script + "; rm a; git checkout -q a")
				f.place()
				equal(t, "the baseline", f.w.Origin.Baseline, f.w.Origin.Head)
				f.savesNothing()
				f.inside("sed -i s/one/uno/ a")
				o, err := f.w.Save(t.Context(), f.through(f.run), roomy)
				check(t, err)
				equal(t, "the change", f.atSource("git diff --name-only HEAD "+o.Commit+"; git show "+o.Commit+":a"), "a\nuno")
			})
		})
	}
}

func TestFilteredFilesAreNotCovered(t *testing.T) {
	eachKind(t, func(t *testing.T, f *fixture) {
		f.place()
		f.inside(`git config filter.strip.clean 'head -n 1'; echo '[an] filter=strip' >.gitattributes; echo lost >>a; printf '1\n2\n' >n`)
		o := f.save()
		equal(t, "whether a, n and b are covered", [3]bool{o.Covers("a"), o.Covers("n"), o.Covers("b")}, [3]bool{false, false, true})
	})
}

func TestConvertedFilesAreNotCovered(t *testing.T) {
	for name, script := range map[string]string{
		"line endings":           `echo '* text eol=lf' >.gitattributes; printf 'PNG\r\n\0' >n`,
		"line endings, in HEAD":  `echo '* text' >.gitattributes; printf 'PNG\r\n\0' >n; git add .; git commit -qm n`,
		"line endings by config": `git config core.autocrlf input; printf 'x\r\n' >n`,
		"ident":                  `echo 'n ident' >.gitattributes; echo '$Id: lost $' >n`,
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, f *fixture) {
				f.place()
				f.inside("echo plain >a; ln -s absent l; " + script)
				o := f.save()
				equal(t, "whether n, a, b and l are covered", [4]bool{o.Covers("n"), o.Covers("a"), o.Covers("b"), o.Covers("l")}, [4]bool{false, true, true, true})
			})
		})
	}
}

func TestCoversInTheRepository(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false)
	f.place()
	o := f.save()
	for name, want := range map[string]bool{
		"a": true, ".git/HEAD": true, ".git/lfs/objects/ab/cd": false, ".git/modules/sub/HEAD": false, ".github/x": false,
	} {
		equal(t, "whether "+name+" is covered", o.Covers(name), want)
		equal(t, "whether the zero Outcome covers "+name, Outcome{}.Covers(name), false)
	}
}

func TestSaveFailsRatherThanPassOverWork(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"broken ref":       "git checkout -qb side; commit x; git checkout -q -; : >.git/refs/heads/side",
		"torn HEAD":        "commit x; : >.git/HEAD",
		"pipe over a file": "rm a; mkfifo a",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, false)
			f.place()
			f.inside(script)
			f.refuses(f.run, roomy)
		})
	}
}

func TestUnreadableFilesAreSavedOrFailTheSave(t *testing.T) {
	eachKind(t, func(t *testing.T, f *fixture) {
		f.place()
		f.inside("echo edited >dir/c; chmod 0 dir")
		// Root reads it regardless.
		if o, err := f.w.Save(t.Context(), f.through(f.run), roomy); err == nil {
			equal(t, "the saved file", f.atSource("git show "+testBranch+":dir/c"), "edited")
		} else {
			equal(t, "whether it is covered", o.Covers("dir/c"), false)
		}
	})
}

func TestMissingSourceIsASourceError(t *testing.T) {
	eachKind(t, func(t *testing.T, f *fixture) {
		f.place()
		f.inside("echo e >a")
		check(t, os.Rename(f.source+"/.git", f.source+"/moved"))
		_, err := f.w.Save(t.Context(), f.through(f.run), roomy)
		if _, ok := errors.AsType[SourceError](err); !ok {
			t.Errorf("got %v, want a SourceError", err)
		}
		check(t, os.Rename(f.source+"/moved", f.source+"/.git"))
		f.savesAll()
	})
}

// While git adds a worktree, as for another sandbox, its HEAD names no object.
func TestSaveBesideAHalfMadeWorktree(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false)
	f.place()
	f.inside("commit x")
	f.atSource(`d=.git/worktrees/other; mkdir -p $d; echo ../.. >$d/commondir; echo /nonexistent/.git >$d/gitdir; git rev-parse HEAD | tr 1-9a-f 0 >$d/HEAD`)
	outcome, err := f.w.Save(t.Context(), f.through(f.run), 1<<30)
	check(t, err)
	equal(t, "the commit", outcome.Commit, f.inside("git rev-parse HEAD"))
}
