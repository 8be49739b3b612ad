package daemon_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/proctree"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

var (
	crashes = flag.Int("crashes", 25, "how many times TestCrashes kills the daemon")
	seed    = flag.Uint64("seed", 1, "picks the workload of TestCrashes, and the times of the kills")
)

// TestCrashes kills the daemon at random times while workers use it. Each
// worker holds the daemon to everything that it was told had been done.
func TestCrashes(t *testing.T) {
	o := newOperator(t)
	// What a dead daemon leaves then stays beneath this process, where it can be counted.
	must(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	defer func() { must(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)) }()
	o.launch()
	o.awaitServing()
	boundaries, err := o.own.Boundaries(t.Context())
	must(t, err)
	shared := &workload{t: t, api: o.own, repo: testenv.NewRepo(t, map[string]string{"file": "text"}), cut: make(map[string]int)}
	for _, b := range boundaries {
		if b.Available {
			shared.boundaries = append(shared.boundaries, b.Name)
		} else if os.Getenv("CI") != "" {
			t.Fatal(b.Problem)
		}
	}

	var workers sync.WaitGroup
	for n := range uint64(4) {
		workers.Go(func() { (&worker{workload: shared, number: n, random: rand.New(rand.NewPCG(*seed, n))}).run() })
	}
	func() {
		defer workers.Wait()
		defer shared.done.Store(true)
		random := rand.New(rand.NewPCG(*seed, 99))
		for i := 0; i < *crashes && !t.Failed(); i++ {
			most := 40 * time.Millisecond // which is while it recovers
			if random.IntN(5) > 0 {
				// Counting answers, not time, gives a slow machine the same mix of calls.
				goal := shared.answered.Load() + random.Int64N(20)
				o.awaitServing()
				testenv.Eventually(t, "the workers get on", func() bool { return shared.answered.Load() >= goal || t.Failed() })
				most = 200 * time.Millisecond
			}
			time.Sleep(time.Duration(random.Int64N(int64(most)))) // this picks the point, and waits for nothing
			o.kill()
			o.launch()
		}
		o.awaitServing()
	}()
	t.Logf("seed %d: %d kills, %d sandboxes on %v, %d edits found again; calls cut off: %v", *seed, *crashes, len(shared.ids), shared.boundaries, shared.edits, shared.cut)
	if len(shared.cut) == 0 || shared.edits == 0 {
		t.Error("the kills cut off no call, or no edit was made")
	}
	o.checkNothingLeft(shared.ids)
	checkRecords(o, shared.repo)
}

// checkRecords looks for leaks that are not a sandbox's files.
func checkRecords(o *operator, repo testenv.Repo) {
	t := o.t
	testenv.Eventually(t, "each command's end is recorded", func() bool {
		open := 0
		for e, err := range o.own.Audit(t.Context(), client.AuditOptions{}) {
			must(t, err)
			open += map[string]int{"command.start": 1, "command.exit": -1}[e.Action]
		}
		return open == 0
	})
	all, err := proctree.List()
	must(t, err)
	for _, p := range proctree.Trees(all, func(p proctree.Proc) bool { return p.Parent == os.Getpid() }) {
		if argv, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID)); !p.Dead && p.PID != o.process.Pid {
			t.Errorf("process %d is left: %q", p.PID, argv)
		}
	}
	remains, err := o.own.ListRemains(t.Context())
	ended, dirErr := os.ReadDir(filepath.Join(home.Dir(o.Home).Data(), "ended"))
	if must(t, err, dirErr); len(ended) != len(remains) {
		t.Errorf("%d remains are listed, and %d are on the disk", len(remains), len(ended))
	}
	repo.Git("fsck", "--strict", "--no-dangling")
	if litter := o.Sh("cd " + repo.Dir + "; git status --porcelain; find .git -name '*.lock' -o -name 'tmp_*' -o -name worktrees"); litter != "" {
		t.Errorf("the source repository has:\n%s", litter)
	}
	for _, line := range o.log() {
		if line["level"] == "ERROR" {
			t.Errorf("the log has %v", line)
		}
	}
}
