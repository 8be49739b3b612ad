package drivertest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// install leaves a new random word in each place that a set-up command can write. It does not spell
// out "generated", since a file that a command names is an input.
const install = `word=$(od -An -N8 -tx /dev/urandom | tr -d ' '); mkdir -p deps/lib; cat lock/package-lock.json >deps/lib/version
for f in deps/word gen""erated ~/word /tmp/word; do echo $word >$f; done; echo patched >>patched; rm -f un""wanted`

func preparedTemplates(r *rig) {
	files := map[string]string{".gitignore": "deps\ngenerated\n", "lock/package-lock.json": "1", "code": "one", "old/code": "", "patched": "", "unwanted": "", "input": "a"}
	repo := testenv.NewRepo(r, files)
	if !r.traits.OwnRoot {
		b := r.create(client.CreateRequest{Repo: repo.Dir, Prepare: []string{"echo 1 >order"}, Setup: []string{"echo 2 >>order"}})
		equal(r, "where nothing can be kept", b.Prepared+" "+b.sh("cat order"), "not_kept 1\n2")
		return
	}
	request := client.CreateRequest{Repo: repo.Dir, Prepare: []string{install}, PrepareInputs: []string{"inp*"}, Setup: []string{"echo each >>deps/each"}}
	// made returns whether it was built, and its word.
	made := func(b box) (string, string) {
		r.Helper()
		words := b.sh("cat deps/word ~/word /tmp/word | uniq; cat deps/each patched")
		word, rest, _ := strings.Cut(words, "\n")
		equal(r, "what ran in it", rest, "each\npatched")
		return b.Prepared, word
	}
	var first [3]box
	var errs [3]error
	var callers sync.WaitGroup
	for i := range first {
		callers.Go(func() { first[i].Sandbox, errs[i] = r.send(request) })
	}
	callers.Wait()
	outcomes, word := make(map[string]int), ""
	for _, b := range first {
		r.ids = append(r.ids, b.ID)
	}
	r.must(errs[:]...)
	for _, b := range first {
		outcome, its := made(box{b.Sandbox, r})
		outcomes[outcome]++
		word = cmp.Or(word, its)
		equal(r, "the word of a concurrent caller", its, word)
	}
	equal(r, "what concurrent callers did", fmt.Sprint(outcomes), "map[built:1 reused:2]")

	repo.Sh("echo tracked >generated; git add -f generated; git rm -rq old; git commit -qm later; echo two >code")
	r.stopDaemon()
	r.startDaemon()
	later := r.create(request)
	outcome, its := made(later)
	equal(r, "a later sandbox", outcome+" "+its, "reused "+word)
	equal(r, "its code", later.sh("cat code generated; ls | xargs; git status --short"), "two\ntracked\ncode deps generated input lock patched\n M patched\n D unwanted")
	later.sh("echo mine >>deps/word; echo mine >deps/new; rm deps/each")
	r.must(second(r.api.Remove(r.ctx, later.ID)))
	remains, err := filepath.Glob(filepath.Join(r.home.Data(), "ended", later.ID, "workspace", "deps", "*"))
	r.must(err)
	equal(r, fmt.Sprint("only what it changed is kept among ", remains), len(remains), 2)

	unrelated := testenv.NewRepo(r, files)
	for _, change := range []struct {
		what string
		make func(*client.CreateRequest)
	}{
		{"another repository with the same files", func(c *client.CreateRequest) { c.Repo = unrelated.Dir }},
		{"other commands", func(c *client.CreateRequest) { c.Prepare = []string{install, "true"} }},
		{"a changed input", func(*client.CreateRequest) { repo.Write("input", "b") }},
		{"a rebuild", func(c *client.CreateRequest) { c.Rebuild = true }},
		{"the same inputs, once an edit that it was built with is taken back", func(*client.CreateRequest) { repo.Git("checkout", "code") }},
		{"a changed lockfile, on a branch", func(*client.CreateRequest) {
			repo.Sh("git checkout -q .; git checkout -qb pull; echo 2 >lock/package-lock.json; git commit -qam pull")
		}},
		{"the same lockfile, on a branch without that one's commit", func(*client.CreateRequest) {
			repo.Sh("git checkout -q main; echo 2 >lock/package-lock.json; git commit -qam main")
		}},
	} {
		changed := request
		change.make(&changed)
		b := r.create(changed)
		outcome, its := made(b)
		equal(r, change.what, outcome == client.PreparedBuilt && its != word, true)
		r.must(second(r.api.Discard(r.ctx, b.ID)))
	}

	r.contains("the notice of what is not kept", fmt.Sprint(r.create(client.CreateRequest{Repo: repo.Dir, Prepare: []string{"git config core.hooksPath hooks"}}).Notices), "under start")
	before := r.templateDirs()
	_, err = r.tryCreate(client.CreateRequest{Repo: repo.Dir, Prepare: []string{"echo broken; exit 3"}})
	r.contains("a failure", fmt.Sprint(err), "status 3: broken")
	equal(r, "a failure leaves no template", r.templateDirs() <= before, true)
}

// awaitPool returns once a template's pool is full.
func (r *rig) awaitPool(name string) {
	r.Helper()
	r.atLength("the pool is full", func() bool {
		t, err := r.api.Template(r.ctx, "", name)
		r.must(err)
		equal(r, "the pool's failure", t.Pool.Failure, "")
		return t.Pool.Ready == t.Pool.Size
	})
}

func warmPools(r *rig) {
	pool := client.PoolRequest{Size: 1, Boundary: r.traits.Name}
	first := r.empty()
	equal(r, "a start with no pool", first.Start, client.StartCold)
	_, err := r.api.SetPool(r.ctx, "", "base", pool)
	if !r.traits.OwnRoot {
		equal(r, "a pool of nothing", client.CodeOf(err), client.CodeUnsupported)
		return
	}
	r.must(err)
	r.awaitPool("base")
	list, err := r.api.List(r.ctx, client.ListOptions{})
	r.must(err)
	equal(r, "the sandboxes that callers see", len(list), 1)
	equal(r, "a start with other limits", r.create(client.CreateRequest{Limits: r.otherLimits()}).Start, client.StartCold)
	_, err = r.tryCreate(client.CreateRequest{Name: first.Name})
	equal(r, "a name that is taken", client.CodeOf(err), client.CodeConflict)

	repo := testenv.NewRepo(r, map[string]string{"sub/file": "old"})
	r.echo(publicAddress + ":7")
	used := r.create(client.CreateRequest{Repo: filepath.Join(repo.Dir, "sub"), Env: map[string]string{"OWN": "yes"}, Allow: []string{"example.com:7"}})
	equal(r, "a start with code, a variable and a rule", used.Start, client.StartWarm)
	equal(r, "what it has", used.withProbe().sh("cat file; echo $OWN; git branch --show-current; ./probe talk example.com:7; rm probe"), "oldyes\npaddock/"+used.Name+"\nhello")
	// An instance of a driver's own pool was started before it had any name, and so suits all.
	pooler, nameless := r.driver.(driver.Pooler)
	nameless = nameless && pooler.KeepsPools()
	equal(r, "its host has its name", used.sh("uname -n") == used.Name, !nameless)
	used.scatter()
	r.must(second(r.api.Remove(r.ctx, used.ID)))
	equal(r, "its work", repo.Git("show", "paddock/"+used.Name+":sub/scattered"), "workspace")

	r.stopDaemon()
	r.startDaemon()
	r.awaitPool("base")
	next := r.empty()
	equal(r, "the next, under another daemon", next.Start+next.sh("ls -A . ~ /tmp | grep scattered || true"), client.StartWarm)
	next.withProbe().cannotConnect("./probe talk example.com:7")
	r.awaitPool("base")
	named := r.create(client.CreateRequest{Name: "named"})
	if nameless {
		equal(r, "one with a name", named.Start, client.StartWarm)
	} else {
		equal(r, "one with a name", named.Start+" "+named.sh("uname -n"), r.ifMemory(client.StartWarm, client.StartCold)+" named")
	}
	for _, want := range []string{"cold built", "warm reused"} {
		r.awaitPool("base")
		b := r.create(client.CreateRequest{Repo: repo.Dir, Prepare: []string{"echo made | tee made ~/made >/tmp/made"}})
		equal(r, "one with set-up", b.Start+" "+b.Prepared+" "+b.sh("cat made ~/made /tmp/made sub/file | xargs"), want+" made made made old")
	}
	r.must(second(r.api.SetPool(r.ctx, "", "base", client.PoolRequest{})))

	source := r.create(client.CreateRequest{Repo: repo.Dir}).withCounter()
	source.snapshot(client.SnapshotRequest{Name: "counting"})
	r.must(second(r.api.SetPool(r.ctx, "", "counting", pool)))
	r.awaitPool("counting")
	b := r.create(client.CreateRequest{Template: "counting"})
	equal(r, "one from a snapshot", b.Start+" "+b.count()+" "+b.sh("git branch --show-current"), "warm "+r.ifMemory("2", "none")+" paddock/"+b.Name)
	r.must(r.api.RemoveTemplate(r.ctx, "", "counting"))
	list, err = r.api.List(r.ctx, client.ListOptions{})
	r.must(err)
	testenv.Eventually(r, "no sandbox of a pool is left", func() bool {
		dirs, err := os.ReadDir(filepath.Join(r.home.Data(), "sandboxes"))
		return err == nil && len(dirs) == len(list)
	})
	if r.traits.Remote {
		r.discardAll()
		r.checkNothingLeft([]string{""})
	}
}
