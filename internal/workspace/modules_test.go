package workspace

import (
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// addModules gives the source the submodule lib, which has the submodule deep.
const addModules = `add() { git -c protocol.file.allow=always submodule -q "$@"; }
	for name in lib deep; do git init -q .git/up/$name; (cd .git/up/$name; commit in-$name); done
	up=$PWD/.git/up; (cd $up/lib; add add $up/deep deep; git commit -qm deep)
	add add --name libs/one $up/lib lib; add update --init --recursive; git commit -qm lib
`

func (f *fixture) saveAll() Outcome {
	f.t.Helper()
	o, err := f.w.Save(f.t.Context(), f.through(f.run), roomy)
	check(f.t, err)
	return o
}

func TestSubmodulesGoInAndTheirWorkComesBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, work, show, want, kept string }{
		"commits": {work: "cd lib/deep; commit x; cd ..; git commit -qam x; cd ..; git commit -qam x",
			show: "git -C lib/deep show $(git -C lib rev-parse $(git rev-parse $b:lib):deep):x", want: "x"},
		"uncommitted": {work: "echo x >lib/deep/x", show: "git -C lib/deep show $(git -C lib rev-parse $(git rev-parse $b:lib):deep):x", want: "x"},
		"carried in": {before: "echo mine >lib/deep/mine", work: "commit x",
			show: "git -C lib/deep show $(git -C lib rev-parse $(git rev-parse $b:lib):deep):mine", want: "mine"},
		"a branch and a stash": {work: "commit x; cd lib; git checkout -qb side; commit y; git checkout -q -; echo z >in-lib; git stash -q",
			show: "git -C lib show refs/paddock/sb1/heads/side:y refs/paddock/sb1/stash/0:in-lib", want: "y\nz"},
		"moved":     {work: "git -C lib submodule -q deinit --all; git mv lib moved; echo x >moved/x", show: "git -C lib show $(git rev-parse $b:moved):x", want: "x"},
		"removed":   {work: "cd lib/deep; commit x; cd ..; git rm -qf deep", show: "git -C lib/deep show $b:x", want: "x"},
		"destroyed": {work: "commit x; echo x >lib/deep/x; rm -r $(git -C lib/deep rev-parse --absolute-git-dir)/HEAD", show: "git show $b:x", want: "x", kept: "lib/deep/"},
		"embedded": {before: "rm lib/deep/.git; mv .git/modules/libs/one/modules/deep lib/deep/.git; git config -f lib/deep/.git/config --unset core.worktree",
			work: "echo x >lib/deep/x", show: "git -C lib/deep show $b:x", want: "x"},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, f *fixture) {
				f.atSource(addModules + c.before)
				f.place()
				equal(t, "the start", f.inside("cat lib/in-lib lib/deep/in-deep; git status --porcelain; git submodule status --recursive | cut -c1"), "in-lib\nin-deep\n \n ")
				equal(t, "whether a first save is empty", f.saveAll().IsEmpty(), true)
				f.inside(c.work)
				o := f.saveAll()
				equal(t, "the work", f.atSource("b=paddock/job; "+c.show), c.want)
				for name := range f.checkout(f.files) {
					equal(t, "whether "+name+" is covered", o.Covers(name), c.kept == "" || !strings.HasPrefix(name, c.kept))
				}
				equal(t, "the same work saved again", fmt.Sprint(f.saveAll().Saved), fmt.Sprint(o.Saved))
			})
		})
	}
}

func TestPlantedSubmoduleShowsNoOtherFile(t *testing.T) {
	t.Parallel()
	for name, plant := range map[string]string{
		"ignore file": "git clone -q $up/lib lib; git -C lib config core.excludesFile $up/private/secret",
		"links":       "git clone -q $up/lib lib; ln -sf $up/private/secret lib/.git/info/exclude",
		"pointer":     `mkdir lib; echo "gitdir: $up/private/.git" >lib/.git; git -C lib checkout -q .`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, false)
			f.atSource(addModules + "git init -q $up/private; (cd $up/private; commit secret); rm -rf lib; " + plant)
			f.place()
			equal(t, "the files that hold it", f.inside("grep -rl secret . || :"), "")
		})
	}
}

func TestFilterOfAnEmbeddedSubmoduleDoesNotRun(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false)
	f.atSource(addModules + `rm -rf lib; git clone -q $up/lib lib; cd lib; echo '* filter=f' >.gitattributes; git config filter.f.clean "touch $up/ran; cat"; echo edited >in-lib`)
	f.place()
	equal(t, "the edit", f.inside("cat lib/in-lib"), "edited")
	equal(t, "the marks before and after plain git", f.atSource("find .git -name ran; git -C lib diff >&2; find .git -name ran"), ".git/up/ran")
}

const addLFS = `git lfs install --local --skip-repo >&2; git lfs track '*.bin' >&2; seq 100000 >big.bin; seq 5 >'dir/sm all.bin'; : >empty.bin; git add -A; git commit -qm lfs
`

func TestLFSContentGoesInAndComesBack(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "git-lfs")
	f := newFixture(t, false)
	f.atSource(addLFS + "seq 7 >dirty.bin")
	f.place()
	sameFiles(t, "the workspace", f.start, f.checkout(f.source))
	equal(t, "the status, which runs no filter if the index is right", f.inside("touch .git/index; git status --porcelain; git lfs fsck"), "Git LFS fsck OK")
	equal(t, "a file that git restores", f.inside("rm big.bin; git checkout -q big.bin; tail -n 1 big.bin"), "100000")
	f.inside("seq 200000 >big.bin; git commit -qam one; seq 3 >big.bin; seq 4 >new.bin")
	equal(t, "our pointer", f.inside("git show HEAD:big.bin"), f.atSource("seq 200000 >.git/x; git lfs pointer --file=.git/x 2>/dev/null"))
	o := f.saveAll()
	equal(t, "the content", f.atSource("for name in ~:big.bin :big.bin :new.bin :dirty.bin; do git cat-file --filters paddock/job$name | tail -n 1; done"), "200000\n3\n4\n7")
	for name := range f.readTree(f.files) {
		equal(t, "whether "+name+" is covered", o.Covers(name), true)
	}

	f.inside("seq 8 >lost.bin; git add lost.bin; git commit -qm lost; rm -r .git/lfs/objects; seq 9 >lost.bin; git add lost.bin; git commit -qm torn; echo torn | tee .git/lfs/objects/*/*/*")
	f.saveAll()
	f.atSource(`for object in .git/lfs/objects/*/*/*; do test "$(sha256sum <$object)" = "${object##*/}  -"; done`)
}

func TestAbsentLFSContentIsReported(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "git-lfs")
	f := newFixture(t, false)
	f.atSource(addLFS + "rm -r .git/lfs/objects")
	f.options.Clean = true
	f.place()
	if len(f.notices) != 1 || !strings.Contains(f.notices[0], "2 Git LFS files, such as big.bin, hold pointers") {
		t.Errorf("the notices are %q", f.notices)
	}
	f.savesNothing()
}

func TestCarriedFiles(t *testing.T) {
	eachKind(t, func(t *testing.T, f *fixture) {
		f.atSource(addModules + `printf '.env\ncache/\n' | tee -a .gitignore >>.git/modules/libs/one/info/exclude; mkdir -p cache/deep
			echo x | tee .env dir/.env lib/.env cache/deep/x cache/y other.log; ln -s y cache/link`)
		f.options.Ref, f.options.Carry = "HEAD", []string{"**/.env", "cache/", "absent"} // which does not ignore them
		f.place()
		equal(t, "what is there", f.inside("cat .env dir/.env lib/.env cache/deep/x cache/link | xargs; find . -name other.log"), "x x x x x")
		equal(t, "the notices", strings.Join(f.notices, ""), `carried nothing in for "absent", which matches no ignored file from the top of the checkout`)
		f.inside("echo changed >cache/y")
		equal(t, "whether a save is empty", f.saveAll().IsEmpty(), true)
		asCarried, done := AsCarried(f.w.Dir)
		defer done()
		equal(t, "whether they are as carried", fmt.Sprint(asCarried(".env"), asCarried("cache/link"), asCarried("cache/y"), asCarried("a")), "true true false false")
	})
}

func TestUntrackedSecretsAreLeftOutOrPointedOut(t *testing.T) {
	eachKind(t, func(t *testing.T, f *fixture) {
		f.atSource("echo x | tee .env dir/private")
		f.options.Hide = []string{"private", "a"}
		f.place()
		equal(t, "the files", f.inside("ls .env a dir | xargs"), ".env a dir: c")
		equal(t, "the notices", strings.Join(f.notices, ""), ".env looks secret and is not ignored, so it goes in, and onto the branch; add it to .gitignore, or use --hide")
	})
}

func TestPersonalConfigurationChangesNothing(t *testing.T) {
	f, home := newFixture(t, false), testenv.Dir(t)
	f.sh(home, `for setting in color.ui=always color.diff=always core.autocrlf=true core.quotepath=false core.abbrev=5 diff.noprefix=true diff.renames=copies diff.ignoreSubmodules=all \
		status.showUntrackedFiles=no commit.gpgSign=true gpg.program=false init.defaultBranch=odd init.templateDir=/nonexistent log.decorate=full format.pretty=oneline grep.patternType=perl \
		index.version=4 feature.manyFiles=true core.splitIndex=true core.untrackedCache=true pack.packSizeLimit=1m pack.indexVersion=2 transfer.fsckObjects=true core.pager=false \
		i18n.commitEncoding=ISO-8859-1 i18n.logOutputEncoding=UTF-16 user.useConfigOnly=true submodule.recurse=true safe.bareRepository=explicit core.sharedRepository=group alias.status=!false; do
		git config -f config "${setting%%=*}" "${setting#*=}"; done`)
	t.Setenv("GIT_CONFIG_GLOBAL", home+"/config")
	f.atSource(addModules + "head -c 3000000 /dev/urandom >large; git add large; git commit -qm large; echo e >a; echo e >lib/new; echo é >é")
	f.place()
	equal(t, "the start", f.inside("git status --porcelain; git fsck --no-dangling; cat a lib/new é"), "e\ne\né")
	f.inside("commit work; echo more >work; echo more >lib/new")
	var patch strings.Builder
	check(t, f.w.Compare(t.Context(), f.through(f.run), roomy, func(c checkout.Comparison) error { return c.Patch(t.Context(), &patch, false) }))
	if !strings.Contains(patch.String(), "\n+++ b/lib/new\n@@ -1 +1 @@\n-e\n+more\n") {
		t.Errorf("the patch is %q", patch.String())
	}
	source, err := checkout.Find(t.Context(), f.source)
	check(t, err)
	o := f.saveAll()
	found, err := source.FindWork(t.Context(), "job")
	check(t, err)
	equal(t, "the baseline that the branch shows", found.Baseline, o.Baseline)
	_, err = source.Apply(t.Context(), o.Baseline, o.Commit, checkout.ApplyOptions{})
	check(t, err)
	equal(t, "the applied files", f.atSource("cat work lib/new"), "more\r\nmore\r")
}

func TestCodeThatCannotFitIsRefusedBeforeItIsWritten(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false)
	// A few objects, and 10,000 files of a megabyte.
	f.atSource(`id=$(head -c 1000000 /dev/zero | git hash-object -w --stdin); kind='100644 blob'
		for level in 1 2 3 4; do id=$(seq 10 | sed "s/^/$kind $id\t/" | git mktree); kind='040000 tree'; done; git branch bomb $(git commit-tree -m bomb $id)`)
	f.options.Ref, f.placing.Room = "bomb", roomy
	equal(t, "the error", sandbox.CodeOf(f.tryPlace(f.source, fstree.Self())), sandbox.Exhausted)
	equal(t, "the files", len(f.readTree(f.files)), 0)
}
