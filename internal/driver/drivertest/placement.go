package drivertest

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// fiveAtOnce has five sandboxes work on one dirty repository. Two are applied, and all are removed.
func fiveAtOnce(r *rig) {
	repo := testenv.NewFullRepo(r)
	before := testenv.Fingerprint(r, repo.Dir)
	boxes := make([]box, 5)
	var all errgroup.Group
	for i := range boxes {
		all.Go(func() (err error) {
			s, err := r.send(client.CreateRequest{Name: fmt.Sprint("s", i), Repo: repo.Dir})
			boxes[i] = box{s, r}
			return err
		})
	}
	err := all.Wait()
	for _, b := range boxes {
		r.ids = append(r.ids, cmp.Or(b.ID, "none"))
	}
	r.must(err)
	for i, b := range boxes {
		equal(r, "what it starts with", b.sh("test ! -e .env; head -n 1 a.txt; tail -n 1 big.bin; cat lib/other.txt; git status --porcelain"), "uncommitted\n2000\nother\nuncommitted")
		b.sh(fmt.Sprintf("echo %d | tee own%[1]d lib/own%[1]d; seq 300%[1]d >own%[1]d.bin; git -C lib add -A; git -C lib commit -qm In; git add -A; git commit -qm 'By s%[1]d'", i))
	}
	boxes[0].sh("sed -i s/three/THREE/ a.txt; git mv dir moved; git commit -qam More")
	boxes[1].sh("sed -i s/five/FIVE/ a.txt; seq 9 >>big.bin; echo edited >>lib/lib.txt; git commit -qm More a.txt big.bin")
	boxes[4].sh("echo loose | tee loose lib/loose; seq 77 >loose.bin")
	source, err := checkout.Find(r.ctx, repo.Dir)
	r.must(err)
	for _, b := range boxes[:2] {
		saved := b.save()
		applied, err := source.Apply(r.ctx, saved.Baseline, saved.Commit, checkout.ApplyOptions{})
		r.must(err)
		equal(r, "conflicts and notices", fmt.Sprint(applied.Conflicts, applied.Notices), "[] []")
	}
	for i, b := range boxes {
		removal := r.remove(b)
		equal(r, "its branch and its remains", fmt.Sprint(removal.Branch, removal.Remains), fmt.Sprintf("paddock/s%d<nil>", i))
		equal(r, "its edits", repo.Sh(fmt.Sprintf(`b=paddock/s%d; git show $b:own%[1]d; git -C lib show $(git rev-parse $b:lib):own%[1]d; git cat-file --filters $b:own%[1]d.bin | tail -n 1`, i)),
			fmt.Sprintf("%d\n%[1]d\n300%[1]d", i))
	}
	equal(r, "the uncommitted edits", repo.Sh(`b=paddock/s4; git show $b:loose; git -C lib show $b:loose; git cat-file --filters $b:loose.bin | tail -n 1
		test $(git rev-parse $b:lib) = $(git -C lib rev-parse $b); git fsck --strict --no-dangling; git -C lib fsck --strict --no-dangling`), "loose\nloose\n77")
	equal(r, "the applied files", repo.Sh("cat a.txt lib/lib.txt lib/other.txt; tail -qn 1 big.bin own0.bin"), "uncommitted\ntwo\nTHREE\nfour\nFIVE\nlib\nedited\nother\nuncommitted\n9\n3000")
	saves := regexp.MustCompile(`^\.git/(modules/lib/)?((lfs/)?objects/|lfs/tmp$|(logs/)?refs/(heads/)?paddock)`)
	changed := slices.DeleteFunc(testenv.Differing(before, testenv.Fingerprint(r, repo.Dir)), func(name string) bool { return before[name] == "" && saves.MatchString(name) })
	equal(r, "all else that changed in the source", strings.Join(changed, " "),
		"a.txt big.bin dir dir/b.txt lib/lib.txt lib/own0 lib/own1 moved moved/b.txt own0 own0.bin own1 own1.bin")
}

// cleanWorktree also covers a source that is a linked worktree, whose .git names a path that the sandbox lacks.
func cleanWorktree(r *rig) {
	repo, side := testenv.NewFullRepo(r), filepath.Join(testenv.Dir(r), "side")
	repo.Sh("git worktree add -q -b side " + side + "; cd " + side + "; echo side >side; git add side; git commit -qm Side; echo dirty >side")
	sibling := r.create(client.CreateRequest{Repo: repo.Dir, Code: "worktree", Ref: "side", Carry: []string{".env"}})
	before := testenv.Fingerprint(r, repo.Dir)
	b := r.create(client.CreateRequest{Name: "clean", Repo: side, Code: "worktree"})
	equal(r, "what it starts with", b.sh("head -n 1 a.txt; cat side lib/other.txt; tail -n 1 big.bin; git status --porcelain; git log -1 --format=%s"), "one\nside\nother\n2000\nSide")
	b.sh("echo new >new; git add new; git commit -qm New")
	if r.traits.OwnRoot {
		equal(r, "its refs", b.sh("git for-each-ref --format='%(refname)'"), "refs/heads/paddock/clean")
		b.sh("git worktree repair; git worktree prune; git reflog expire --expire=now --all; git gc -q --aggressive --prune=now; git -C lib gc -q --prune=now")
		equal(r, "what changed in the source", fmt.Sprint(testenv.Differing(before, testenv.Fingerprint(r, repo.Dir))), "[]")
	}
	equal(r, "the commit on the host", repo.Git("log", "-2", "--format=%s", r.remove(b).Branch), "New\nSide")
	equal(r, "the sibling", sibling.sh("git fsck --no-dangling; git status --porcelain; cat side .env"), "side\nKEY=hunter2")
	removal := r.remove(sibling)
	equal(r, "what is kept of a carried secret", fmt.Sprint(removal.Branch, removal.Remains), "<nil>")
}

// largeRepository has enough files for sandboxes to share them, where the host allows that.
func largeRepository(r *rig) {
	files := map[string]string{".gitignore": "*.log\n"}
	for i := range 1100 {
		files[fmt.Sprintf("d%d/sub/f%d", i/100, i)] = fmt.Sprintln(i)
	}
	repo := testenv.NewRepo(r, files)
	repo.Write("d0/sub/f0", "dirty\n")
	a, b := r.create(client.CreateRequest{Repo: repo.Dir + "/d1"}), r.create(client.CreateRequest{Repo: repo.Dir})
	if l, ok := r.driver.(driver.Layerer); ok && l.CanLayer(string(r.home)) == nil {
		size, err := fstree.Size(filepath.Join(r.home.Data(), "sandboxes", b.ID, "workspace"))
		r.must(err)
		equal(r, "whether it takes next to no disk", size < 200<<10, true)
	}
	a.sh("cd ..; git mv d2 moved; echo changed >>d3/sub/f300; rm -r d4; chmod +x d5/sub/f500; echo kept >d6/x.log; git commit -qam Changed; echo loose >moved/sub/f200")
	equal(r, "its sibling", b.sh("cat d0/sub/f0 d2/sub/f200 d3/sub/f300 d4/sub/f400; git status --porcelain"), "dirty\n200\n300\n400")
	equal(r, "what an unchanged one leaves", fmt.Sprint(r.remove(b).Remains), "<nil>")
	_, err := r.api.Stop(r.ctx, a.ID)
	r.must(err)
	r.stopDaemon()
	r.startDaemon()
	branch := r.remove(a).Branch
	equal(r, "the work", repo.Sh("git show "+branch+":moved/sub/f200 "+branch+":moved/sub/f299; git diff --shortstat -M "+branch+"~2 "+branch+"~"),
		"loose\n299\n 202 files changed, 1 insertion(+), 100 deletions(-)")
	left := r.fetch(r.api.ReadRemains(r.ctx, a.ID, "top"))
	equal(r, "its remains", fmt.Sprint(slices.Sorted(maps.Keys(testenv.Fingerprint(r, left)))[1:]), "[d6 d6/x.log]")
}

func (b box) diff() string {
	b.r.Helper()
	patch, err := b.r.api.Diff(b.r.ctx, b.ID, false)
	b.r.must(err)
	defer patch.Close()
	text, err := io.ReadAll(patch)
	b.r.must(err)
	return string(text)
}

func diffAndSave(r *rig) {
	repo := testenv.NewRepo(r, map[string]string{"file": "old\n"})
	repo.Write("carried", "mine\n")
	b := r.create(client.CreateRequest{Name: "live", Repo: repo.Dir})
	equal(r, "the diff at first", b.diff(), "")
	running, before := b.open("echo new >file; echo x >.envrc; echo ready; read line; echo $line"), testenv.Fingerprint(r, repo.Dir)
	running.expect("ready")
	r.contains("the diff", b.diff(), "-old\n+new\n")
	changes, err := r.api.Changes(r.ctx, b.ID)
	r.must(err)
	equal(r, "the changes", fmt.Sprint(changes.Files), "[{.envrc added  a shell runs it on entering the directory} {file modified  }]")
	if r.traits.OwnRoot {
		equal(r, "what a diff changes in the source", fmt.Sprint(testenv.Differing(before, testenv.Fingerprint(r, repo.Dir))), "[]")
	}
	first := b.save()
	running.say("still here\n")
	running.expect("still here")
	equal(r, "its status afterwards", b.sh("git status --porcelain; echo newer >file"), "M file\n?? .envrc")

	_, err = r.api.Stop(r.ctx, b.ID)
	r.must(err)
	r.contains("the diff of a stopped sandbox", b.diff(), "-old\n+newer\n")
	equal(r, "its state", b.state().State+": "+b.state().Reason, "stopped: a caller stopped it")
	equal(r, "the branch", r.remove(b).Branch, first.Branch)
	equal(r, "both saves", repo.Git("show", first.Branch+":file", first.Branch+"~:file"), "newer\nnew")
}

func hungDiff(r *rig) {
	b := r.create(client.CreateRequest{Repo: testenv.NewRepo(r, map[string]string{"file": "old\n"}).Dir})
	b.sh(`git config filter.f.clean 'touch hung; sleep 600'; echo 'file filter=f' >.gitattributes; echo new >file`)
	failed := make(chan error)
	go func() {
		_, err := r.api.Changes(r.ctx, b.ID)
		failed <- err
	}()
	b.sh("until test -e hung; do sleep 0.05; done")
	_, err := r.api.Stop(r.ctx, b.ID)
	r.must(err)
	equal(r, "the diff", client.CodeOf(<-failed), client.CodeConflict)
}

// plantedPrograms checks that nothing that a sandbox configures runs on the host.
func plantedPrograms(r *rig) {
	if !r.traits.OwnRoot {
		r.Skip("this boundary declares no such protection")
	}
	repo, marks := testenv.NewFullRepo(r), testenv.Dir(r)
	// The user's own filter and drivers name a script of the repository's, which the sandbox replaces.
	repo.Sh(`printf '#!/bin/sh\ncat "$@"\n' >tool; chmod +x tool; git add tool; git commit -qm Tool
		for key in filter.own.smudge filter.own.clean diff.own.textconv merge.own.driver; do git config $key ./tool; done`)
	b := r.create(client.CreateRequest{Repo: repo.Dir})
	plant := `printf '#!/bin/sh\ntouch ` + marks + `/ran 2>/dev/null\ncat\n' >tool; sed -i s/five/FIVE/ a.txt; echo z >z.txt; echo z >lib/z.txt
		for dir in . lib; do (cd $dir; hooks=$(git rev-parse --git-path hooks); mkdir -p $hooks
			for hook in post-checkout post-index-change reference-transaction pre-auto-gc post-merge; do cp $OLDPWD/tool $hooks/$hook; done
			for key in core.fsmonitor core.pager diff.external filter.new.clean filter.new.smudge diff.new.textconv merge.new.driver; do git config $key $OLDPWD/tool; done
			printf '*.txt filter=new diff=new merge=new\n[az].txt filter=own diff=own merge=own\n' >>.gitattributes) done`
	b.sh(plant)
	repo.Sh("sed -i s/two/TWO/ a.txt")
	r.contains("the diff", b.diff(), "+FIVE")
	saved := b.save()
	source, err := checkout.Find(r.ctx, repo.Dir)
	r.must(err)
	for again := range 2 { // the second time the script and the attributes are in place
		applied, err := source.Apply(r.ctx, saved.Baseline, saved.Commit, checkout.ApplyOptions{})
		r.must(err)
		equal(r, "whether it was applied", applied.Written || again > 0, true)
	}
	_, err = r.api.Stop(r.ctx, b.ID)
	r.must(err)
	r.remove(b)
	equal(r, "the marks", len(testenv.Fingerprint(r, marks)), 1)
	repo.Sh("git hash-object a.txt")
	equal(r, "the marks after plain git", len(testenv.Fingerprint(r, marks)), 2)
}

func setUp(r *rig) {
	repo := testenv.NewRepo(r, map[string]string{"sub/file": "x\n"})
	b := r.create(client.CreateRequest{Repo: repo.Dir + "/sub", Env: map[string]string{"WORD": "first"}, Setup: []string{"echo $WORD >made", "echo second >>made"}})
	equal(r, "what it made", b.sh("cat ../made"), "first\nsecond")
	_, err := r.tryCreate(client.CreateRequest{Name: "broken", Setup: []string{"echo the cause >&2; exit 3", "sleep 600"}})
	r.contains("a failure", fmt.Sprint(err), "exited with status 3: the cause")
	_, err = r.tryCreate(client.CreateRequest{Name: "broken", Setup: []string{"sleep 600"}, LifetimeSeconds: 1})
	r.contains("one that does not end", fmt.Sprint(err), "was not done after 1s")
}

func ports(r *rig) {
	a, b := r.empty(), r.empty()
	const show = "echo ${PORT-none} ${PADDOCK_PORT_FIRST-} ${PADDOCK_PORT_LAST-}"
	if r.traits.OwnNetwork {
		equal(r, "its ports", fmt.Sprint(a.sh(show), a.Ports), "none<nil>")
		return
	}
	equal(r, "whether two overlap", a.Ports.First <= b.Ports.Last && b.Ports.First <= a.Ports.Last, false)
	_, stopErr := r.api.Stop(r.ctx, a.ID)
	_, startErr := r.api.Start(r.ctx, a.ID)
	r.must(stopErr, startErr)
	equal(r, "its variables", a.sh(show), fmt.Sprint(a.Ports.First, a.Ports.First, a.Ports.Last))
}
