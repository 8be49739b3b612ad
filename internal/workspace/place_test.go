package workspace

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

const (
	oddNames = `for n in 'new
line' "$(printf 'latin\351')" -rf ' sp ace ' '"q\' ':(glob)*' "$(printf 'ta\tb')"; do echo odd >"./$n"; done`
	conflict = `git checkout -q --detach; echo ours >a; git commit -qam ours; ours=$(git rev-parse HEAD)
		git checkout -q HEAD~; echo theirs >a; git commit -qam theirs; theirs=$(git rev-parse HEAD)
		git checkout -q $ours; git merge $theirs >&2 || test -n "$(git ls-files -u)"`
	// The index is as old as the file, so only reading the file shows the edit.
	racyEdit = `git config core.trustctime false; touch -t 202001010000 a; git update-index --refresh; echo eno >a
		touch -t 202001010000 a "$(git rev-parse --git-path index)"`
	addGitlink = `mkdir sub; git update-index --add --cacheinfo "160000,$(git rev-parse HEAD),sub"
		printf '[submodule "sub"]\n\tpath = sub\n\turl = ../sub\n' >.gitmodules; git add .gitmodules; git commit -qm sub`
)

// reclone replaces the source with a clone of itself, which lies in .git/upstream.
func reclone(options string) string {
	return `commit second; echo newer >a; git commit -qam third; git config uploadpack.allowFilter true; mv .git .up; rm -r ./* .gitignore
		git clone -q ` + options + ` "file://$PWD/.up" .new; mv .up .new/.git/upstream; cp -a .new/. .; rm -rf .new`
}

func TestEveryKindOfCheckoutGoesInAndComesBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, absent, notice string }{
		"clean":             {},
		"edits":             {script: "echo s >a; git add a; echo u >b; echo n >new; rm dir/c"},
		"detached":          {script: "git checkout -q --detach; commit loose"},
		"unborn":            {script: "rm -rf .git; git init -q"},
		"unborn and empty":  {script: "rm -rf .git .gitignore ./*; git init -q"},
		"sha256":            {script: "rm -rf .git; git init -q --object-format=sha256; git add .; commit x; echo e >a"},
		"shallow":           {script: reclone("--depth=1") + "; echo e >b"},
		"partial":           {script: reclone("--filter=blob:none") + "; echo e >b"},
		"treeless":          {script: reclone("--filter=tree:0")},
		"borrowed objects":  {script: `mv .git/objects .git/a:side; mkdir -p .git/objects/info; echo "$PWD/.git/a:side" >.git/objects/info/alternates`},
		"split index":       {script: "git config core.splitIndex true; git update-index --split-index; echo e >a"},
		"conflict":          {script: conflict},
		"stale lock":        {script: "echo e >a; touch .git/index.lock"},
		"racy edit":         {script: racyEdit},
		"odd names":         {script: oddNames},
		"links and modes":   {script: "ln -s /nonexistent l; chmod +x a; rm b; ln -s a b"},
		"file to directory": {script: "rm -r a dir; mkdir a; echo x >a/x; echo y >dir"},
		"intent to add":     {script: "echo n >new; git add -N new"},
		"tags":              {script: "git tag -am v1 v1; git tag blob HEAD:a"},
		"tracked, ignored":  {script: "echo x >x.log; git add -f x.log"},
		"gitignore":         {script: "echo x >x.log", absent: "x.log"},
		"info/exclude":      {script: "mkdir -p .git/info; echo secret >.git/info/exclude; echo x >secret", absent: "secret"},
		"excludesFile":      {script: `echo secret >.git/mine; git config core.excludesFile "$PWD/.git/mine"; echo x >secret`, absent: "secret"},
		"nested repository": {script: "git init -q nest; echo x >nest/x", absent: "nest/", notice: "nested repositories"},
		"submodule":         {script: addGitlink, notice: "git submodule update"},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, f *fixture) {
				f.atSource(c.script)
				f.place()
				want := f.checkout(f.source)
				maps.DeleteFunc(want, func(name, _ string) bool { return c.absent != "" && strings.HasPrefix(name, c.absent) })
				sameFiles(t, "the workspace", f.start, want)
				if !strings.Contains(strings.Join(f.notices, "\n"), c.notice) {
					t.Errorf("the notices %q do not mention %q", f.notices, c.notice)
				}
				equal(t, "the status", f.inside("git log >&2; git fsck >&2; git status --porcelain"), "")
				f.savesNothing()
				f.inside("commit work; echo more >>work")
				f.savesAll()
			})
		})
	}
}

func TestCarriedEditsAreACommitOfTheirOwn(t *testing.T) {
	eachKind(t, func(t *testing.T, f *fixture) {
		head := f.atSource("echo s >a; git add a; echo u >b; echo n >new; rm dir/c; git rev-parse HEAD")
		f.place()
		equal(t, "Head", f.w.Origin.Head, head)
		equal(t, "the baseline", f.inside("git log -1 --format='%H %P %T %an'"), f.w.Origin.Baseline+" "+head+" "+f.w.Origin.Tree+" Test")
		equal(t, "its changes", f.inside("git diff --name-status HEAD~"), "M\ta\nM\tb\nD\tdir/c\nA\tnew")
	})
}

func TestCleanCheckoutGetsNoExtraCommit(t *testing.T) {
	eachKind(t, func(t *testing.T, f *fixture) {
		f.place()
		equal(t, "HEAD", f.inside("git rev-parse HEAD"), f.atSource("git rev-parse HEAD"))
	})
}

func TestCopyHoldsNothingPrivateAndStandsAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false)
	private := f.atSource(`git remote add origin https://me:hunter2@example.invalid/r; git config http.extraHeader hunter2
		mkdir -p .git/hooks .git/info; echo hunter2 >.git/hooks/pre-commit; echo '*.tmp' >.git/info/exclude
		git branch other; git tag -am v1 v1; echo stashed >a; git stash -q; git rev-parse stash:a
		commit dropped; git rev-parse HEAD:dropped; git reset -q --hard HEAD~; git repack -qad`)
	f.place()
	for name := range f.readTree(f.files) {
		data, err := os.ReadFile(filepath.Join(f.files, name))
		check(t, err)
		if strings.Contains(string(data), "hunter2") || strings.Contains(string(data), f.source) {
			t.Errorf("%s gives away a credential or the source's path", name)
		}
	}
	equal(t, "the files with hard links", f.inside("find . -type f -links +1"), "")
	check(t, fstree.Remove(f.source))
	for id := range strings.FieldsSeq(private) {
		equal(t, "a private object", f.inside("echo "+id+" | git cat-file --batch-check"), id+" missing")
	}
	equal(t, "the refs", f.inside("git fsck >&2; git for-each-ref --format='%(refname:short)'"), "main\nother\npaddock/job\nv1")
	equal(t, "the status", f.inside("touch x.tmp; git status --porcelain --branch"), "## paddock/job")
	equal(t, "the identity", f.inside("git config user.email"), "test@example.com")
}

func TestPlaceFromASubdirectory(t *testing.T) {
	eachKind(t, func(t *testing.T, f *fixture) {
		f.atSource("mkdir -p dir/empty; echo e >a")
		dir := filepath.Join(f.source, "dir", "empty")
		s, err := checkout.Find(t.Context(), dir)
		check(t, err)
		equal(t, "Top", s.Top, f.source)
		equal(t, "Subdir", filepath.Clean(s.Subdir), "dir/empty")
		check(t, f.tryPlace(dir, fstree.Self()))
		equal(t, "the edit", f.inside("cd dir/empty; cat ../../a"), "e")
	})
}

func TestPlaceFromALinkedWorktree(t *testing.T) {
	eachKind(t, func(t *testing.T, f *fixture) {
		side := filepath.Join(testenv.Dir(t), "side")
		f.atSource("git worktree add -q " + side + "; cd " + side + "; commit side; echo s >staged.log; git add -f staged.log")
		check(t, f.tryPlace(side, fstree.Self()))
		sameFiles(t, "the workspace", f.checkout(f.files), f.checkout(side))
		f.inside("commit work")
		f.savesAll()
	})
}

func TestFilesThatTheSourceDoesNotWatchArriveAsCommitted(t *testing.T) {
	eachKind(t, func(t *testing.T, f *fixture) {
		f.atSource(`git update-index --assume-unchanged a; git update-index --skip-worktree b dir/c; echo local | tee a b; rm dir/c`)
		f.place()
		sameFiles(t, "the workspace", f.start, f.tree("HEAD"))
	})
}

func TestPartialCloneThatLacksCurrentFilesIsExplained(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false)
	f.atSource(reclone("--filter=blob:none --sparse"))
	if err := f.tryPlace(f.source, fstree.Self()); err == nil || !strings.Contains(err.Error(), "git sparse-checkout disable") {
		t.Errorf("got %v, want an error that names the fix", err)
	}
}

func TestFindRefusesWhatIsNoCheckout(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false)
	f.inside("git init -q --bare bare; git init -q 'a\nb'")
	for _, dir := range []string{"/nonexistent", f.source + "/a", f.source + "/.git", f.files, f.files + "/bare", f.files + "/a\nb"} {
		if s, err := checkout.Find(t.Context(), dir); err == nil {
			t.Errorf("Find(%q) gave %+v, want an error", dir, s)
		}
	}
}

func TestHostEnvironmentDoesNotSteerGit(t *testing.T) {
	f, other := newFixture(t, false), newFixture(t, false)
	home := testenv.Dir(t)
	f.sh(home, "mkdir -p .config/git; echo secret >.config/git/ignore")
	f.atSource("echo x >secret; commit mine")
	t.Setenv("HOME", home)
	t.Setenv("GIT_DIR", other.source+"/.git")
	f.place()
	sameFiles(t, "the workspace", f.start, f.tree("HEAD"))
	equal(t, "the status", f.inside("touch secret; git status --porcelain"), "")
}

func TestPlaceGivesEveryFileToTheOwner(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false)
	owner := fstree.Self()
	if owner.UID == 0 { // only root can give files away
		owner = fstree.Owner{UID: 12345, GID: 12345}
	}
	check(t, f.tryPlace(f.source, owner))
	check(t, filepath.Walk(f.files, func(name string, info fs.FileInfo, err error) error {
		if err == nil {
			equal(t, "the owner of "+name, int(info.Sys().(*syscall.Stat_t).Uid), owner.UID)
		}
		return err
	}))
}

func TestUnlinkForgetsOnlyItsOwnWorktree(t *testing.T) {
	t.Parallel()
	f := newFixture(t, true)
	away := filepath.Join(testenv.Dir(t), "workspace")
	f.atSource("git worktree add -q --detach " + away + "; rm -r " + away)
	before := f.readTree(f.source)
	f.place()
	check(t, fstree.Remove(f.w.Dir))
	for range 2 {
		check(t, f.w.Unlink())
		f.onlyAdded(before)
	}
}

func TestUnlinkFinishesAfterACrash(t *testing.T) {
	t.Parallel()
	for _, done := range []string{"rm .git/worktrees/*/HEAD", "rm -r .git/worktrees/*/*", "rm -r .git/worktrees/*"} {
		f := newFixture(t, true)
		f.place()
		f.atSource(done)
		check(t, f.w.Unlink())
		equal(t, "what is left after "+done, f.atSource("find .git -name worktrees"), "")
	}
}
