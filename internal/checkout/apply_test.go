package checkout

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestMain(m *testing.M) {
	err := errors.Join(testenv.UnconfigureGit(), flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "25"), flag.Set("rapid.nofailfile", "true"))
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

// withWork returns a checkout of main, whose branch work has a commit for each script.
func withWork(t testing.TB, before string, scripts ...string) testenv.Repo {
	t.Helper()
	repo := testenv.NewRepo(t, map[string]string{"a": "1\n2\n3\n4\n5\n6\n7\n8\n", "dir/b": "b\n", "image": "\x00one", ".gitignore": "*.log\n"})
	repo.Sh(before + "\ngit add -A; git commit -q --allow-empty -m Before; git checkout -qb work")
	for _, script := range scripts {
		repo.Sh(script + "\ngit add -Af; git commit -q --allow-empty -m Work")
	}
	repo.Git("checkout", "-q", "main")
	return repo
}

func apply(t testing.TB, repo testenv.Repo, o ApplyOptions) Applied {
	t.Helper()
	source, err := Find(t.Context(), repo.Dir)
	must(t, err)
	before := testenv.Fingerprint(t, repo.Dir)
	o.Name = "job"
	applied, err := source.Apply(t.Context(), repo.Git("rev-parse", "main"), repo.Git("rev-parse", "work"), o)
	must(t, err)
	for _, name := range testenv.Differing(before, testenv.Fingerprint(t, repo.Dir)) {
		if !applied.Written || sandbox.Within(name, ".git") {
			t.Errorf("%s was changed", name)
		}
	}
	return applied
}

func TestApplyKeepsBothSides(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, theirs, ours, show, want string }{
		"other lines":        {theirs: "sed -i s/1/T/ a", ours: "sed -i s/8/O/ a", show: "xargs <a", want: "T 2 3 4 5 6 7 O"},
		"committed since":    {theirs: "sed -i s/1/T/ a", ours: "git checkout -qb later; sed -i s/8/O/ a; git commit -qam O", show: "xargs <a", want: "T 2 3 4 5 6 7 O"},
		"staged":             {theirs: "sed -i s/1/T/ a", ours: "sed -i s/8/O/ a; git add a", show: "xargs <a; git show :a | xargs", want: "T 2 3 4 5 6 7 O\n1 2 3 4 5 6 7 O"},
		"the same edit":      {theirs: "echo x >a; echo y >new", ours: "echo x >a; echo y >new", show: "cat a new", want: "x\ny"},
		"deleted":            {theirs: "rm -r dir", show: "ls", want: "a\nimage"},
		"deleted beside new": {theirs: "rm -r dir", ours: "touch dir/mine", show: "ls dir", want: "mine"},
		"renamed and edited": {theirs: "mv a dir/moved", ours: "sed -i s/8/O/ a", show: "ls; xargs <dir/moved", want: "dir\nimage\n1 2 3 4 5 6 7 O"},
		"mode and content":   {theirs: "chmod +x a", ours: "sed -i s/8/O/ a; chmod 600 a", show: "stat -c %a a; tail -n 1 a", want: "700\nO"},
		"file and directory": {theirs: "rm -r a dir; mkdir a; echo x >a/x; echo y >dir", show: "cat a/x dir", want: "x\ny"},
		"link to directory":  {before: "ln -s dir l", theirs: "rm l; mkdir l; echo x >l/b", show: "cat l/b dir/b", want: "x\nb"},
		"links":              {theirs: "rm a; ln -s /nonexistent a", show: "readlink a", want: "/nonexistent"},
		"binary":             {theirs: `printf '\0two' >image`, show: `tr -d '\0' <image`, want: "two"},
		"odd names":          {theirs: `echo x >"$(printf 'new\nline\351')"; echo y >./-rf; echo z >':(glob)*'`, show: "cat new* ./-rf :*", want: "x\ny\nz"},
		"CRLF checkout": {theirs: "sed -i s/1/T/ a", ours: "git config core.autocrlf true; rm a; git checkout -q a; sed -i s/8/O/ a",
			show: `tr '\r\n' '^ ' <a`, want: "T^ 2^ 3^ 4^ 5^ 6^ 7^ O^"},
		"committed CRLF":      {before: `printf 'x\r\n' >w`, theirs: `printf 'y\r\n' >w`, ours: "git config core.autocrlf input", show: `tr '\r' '^' <w`, want: "y^"},
		"modes are not known": {theirs: "echo x >a", ours: "git config core.filemode false; chmod +x a", show: "cat a", want: "x"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repo := withWork(t, c.before, c.theirs)
			repo.Sh(c.ours)
			equal(t, "the conflicts", fmt.Sprint(apply(t, repo, ApplyOptions{}).Conflicts), "[]")
			equal(t, "the result", repo.Sh(c.show), c.want)
			again := apply(t, repo, ApplyOptions{DryRun: true})
			if name != "renamed and edited" {
				equal(t, "a second apply", fmt.Sprint(again.Changes, again.Conflicts), "[] []")
			}
		})
	}
}

func TestApplyNeverOverwrites(t *testing.T) {
	t.Parallel()
	outside := testenv.Dir(t)
	for name, c := range map[string]struct{ theirs, ours, path string }{
		"the same lines":         {"sed -i s/1/T/ a", "sed -i s/1/mine/ a", "a"},
		"deleted there":          {"rm a", "echo mine >a", "a"},
		"deleted here":           {"echo x >a", "rm a; echo mine >b", "a"},
		"untracked":              {"echo x >new", "echo mine >new", "new"},
		"ignored":                {"echo x >x.log", "echo mine >x.log", "x.log"},
		"unwatched":              {"echo x >dir/b", "git update-index --assume-unchanged dir/b; echo mine >dir/b", "dir/b"},
		"binary":                 {`printf '\0two' >image`, `printf '\0mine' >image`, "image"},
		"a directory":            {"echo x >new", "mkdir new; echo mine >new/file", "new"},
		"renamed to a directory": {"mv a new", "echo mine >>a; mkdir new; touch new/file", "new"},
		"a file above":           {"mkdir new; echo x >new/x", "echo mine >new", "new/x"},
		"a link above":           {"mkdir new; echo x >new/x", "ln -s " + outside + " new; echo mine >b", "new/x"},
		"a link into .git":       {"mkdir new; echo x >new/config", "ln -s .git new; echo mine >b", "new/config"},
		"another repository":     {"mkdir new; echo x >new/x", "git init -q new; echo mine >b", "new/x"},
		"replaced by a link":     {"rm a; ln -s image a", "echo mine >a", "a"},
		"directory to a file":    {"rm -r dir; echo x >dir", "echo mine >dir/x.log", "dir"},
		"sparse":                 {"echo x >dir/b", "git sparse-checkout set other; echo mine >b", "dir/b"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repo := withWork(t, "", c.theirs+"; echo x >clean")
			repo.Sh(c.ours)
			refused := apply(t, repo, ApplyOptions{})
			if refused.Written || len(refused.Conflicts) != 1 || refused.Conflicts[0].Path != c.path {
				t.Errorf("got %+v", refused)
			}
			equal(t, "the conflicts with markers", fmt.Sprint(apply(t, repo, ApplyOptions{Markers: true}).Conflicts), fmt.Sprint(refused.Conflicts))
			repo.Sh("grep -rq --exclude-dir=.git mine .; test -e clean; test ! -e " + outside + "/x")
		})
	}
}

func TestMarkersHoldBothSides(t *testing.T) {
	t.Parallel()
	repo := withWork(t, "", "echo theirs >dir/b")
	repo.Sh("echo ours >dir/b")
	apply(t, repo, ApplyOptions{Markers: true})
	equal(t, "the file", repo.Sh("cat dir/b"), "<<<<<<< yours\nours\n=======\ntheirs\n>>>>>>> sandbox job")
}

func TestApplyKeepsAnIgnoredFileThatTheSandboxUntracked(t *testing.T) {
	t.Parallel()
	repo := withWork(t, "echo secret >x.log; git add -f x.log", "git rm -q x.log")
	repo.Sh("git rm -q --cached x.log")
	equal(t, "the notices", fmt.Sprint(apply(t, repo, ApplyOptions{}).Notices), "[kept your x.log, which git ignores]")
	equal(t, "the file", repo.Sh("cat x.log"), "secret")
}

func TestAFilterIsNamedAsTheCause(t *testing.T) {
	t.Parallel()
	repo := withWork(t, "git config filter.up.clean 'tr A-Z a-z'; git config filter.up.smudge 'tr a-z A-Z'; echo 'x filter=up' >.gitattributes; echo HELLO >x", "echo MORE >>x")
	for what, said := range map[string]any{"apply": apply(t, repo, ApplyOptions{}).Conflicts, "snapshot": snapshotOf(t, repo.Dir, Options{}).Notices} {
		equal(t, "whether the "+what+" names it", strings.Contains(fmt.Sprint(said), "filter up"), true)
	}
}

func TestCommittedFilesAreNeverTakenForARepository(t *testing.T) {
	t.Parallel()
	repo := withWork(t, `mkdir -p docs/objects docs/refs docs/info docs/sub; touch docs/objects/x docs/refs/x docs/sub/x; echo 'ref: refs/heads/x' >docs/HEAD; echo '* filter=x' >docs/info/attributes
		printf '[core]\nrepositoryformatversion = 0\nbare = false\nworktree = ..\n[filter "x"]\nclean = touch ran\n' >docs/config`)
	snapshotOf(t, repo.Dir+"/docs/sub", Options{})
	if _, err := Find(t.Context(), repo.Dir+"/docs"); err == nil {
		t.Error("it was taken for a checkout")
	}
	equal(t, "the marks before and after plain git", repo.Sh("find . -name ran; cd docs/sub; git hash-object x >/dev/null; cd ../..; find . -name ran"), "./ran")
}

func TestApplyPointsOutWhatTheHostRuns(t *testing.T) {
	t.Parallel()
	repo := withWork(t, "git config core.hooksPath ./tools/hooks/; git config include.path ../more.cfg; mkdir -p .git/hooks; ln -s ../../check.sh .git/hooks/pre-push",
		"mkdir -p tools/hooks .vscode; touch more.cfg check.sh dir/HEAD tools/hooks/x tools/y .vscode/tasks.json; ln -s ../../up dir/out; ln -s b dir/in")
	var pointed []string
	for _, c := range apply(t, repo, ApplyOptions{}).Changes {
		if c.HostRuns != "" {
			pointed = append(pointed, c.Path)
		}
	}
	equal(t, "the files pointed out", strings.Join(pointed, " "), ".vscode/tasks.json check.sh dir/HEAD dir/out more.cfg tools/hooks/x")
}

// Whatever both sides do, every line that the user wrote is there afterwards, and without a conflict so is every line of the sandbox's.
func TestNoEditIsEverLost(t *testing.T) {
	t.Parallel()
	name := rapid.SampledFrom([]string{"a", "dir", "dir/b", "new", "new/x", "x.log"})
	edits := func(rt *rapid.T, side string) (script string) {
		for i := range rapid.IntRange(1, 3).Draw(rt, side) {
			n, line := name.Draw(rt, "name"), fmt.Sprint(side, i)
			script += "(" + rapid.SampledFrom([]string{"echo " + line + " >>" + n, "sed -i 1i" + line + " " + n, "rm -r " + n, "mkdir " + n, "mv " + n + " " + name.Draw(rt, "to")}).Draw(rt, "edit") + ") 2>/dev/null || :\n"
		}
		return script
	}
	rapid.Check(t, func(rt *rapid.T) {
		repo := withWork(t, "", edits(rt, "theirs"))
		repo.Sh(edits(rt, "ours"))
		lines := func(side string) string { return repo.Sh("grep -rh --exclude-dir=.git '^" + side + "' . | sort -u") }
		ours := lines("ours")
		applied := apply(t, repo, ApplyOptions{Markers: true})
		if theirs := repo.Sh("git grep -h ^theirs work | sort -u"); lines("ours") != ours || len(applied.Conflicts) == 0 && lines("theirs") != theirs {
			rt.Fatalf("%q and %q became %q and %q: %+v", ours, theirs, lines("ours"), lines("theirs"), applied)
		}
	})
}
