package drivertest

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/proctree"
)

// Outside looks at sandboxes from the machine that they run on, which must be the test's.
type Outside interface {
	// Processes lists those of a running sandbox.
	Processes(id string) ([]proctree.Proc, error)
	// CPUCgroup is the directory of the cgroup that holds a running sandbox to its CPUs.
	CPUCgroup(id string) (string, error)
	// Files says where a running sandbox's workspace and home lie.
	Files(id string) (workspace, home string, _ error)
	// Left lists what there is of the sandboxes, with each process as a path under /proc.
	// For a Remote driver, the id "" stands for all, a pool's too.
	Left(ids []string) ([]string, error)
}

// Remote is what the suite needs to test a driver whose Traits are Remote.
type Remote struct {
	// Open returns a driver for the test's process, which shares nothing with an earlier one, and what sees its sandboxes.
	Open func(*testing.T) (driver.Driver, Outside)
	// Install, if set, returns a daemon with the same Traits and Support, to run every case that it can.
	Install func(*testing.T) Installed
	// AtOnce is how many cases may run together. They mostly wait, so the number of CPUs is no guide.
	AtOnce int
}

const poolsCase = "pools"

// RunRemote runs each case once, as the subtest installed/CASE or in-process/CASE.
// It must not overlap another test of the same process.
func RunRemote(t *testing.T, remote Remote) {
	d, outside := remote.Open(t)
	s := newSuite(t, d)
	s.remote = outside
	all := maps.Clone(cases)
	maps.Copy(all, clockCases)
	own, shared, restarting := divide(t, all, remote.Install != nil)
	turns := make(chan struct{}, remote.AtOnce)
	var inProcess, installed atomic.Int64
	ownCase := func(t *testing.T, name string, run func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			if inProcess.Add(1); remote.Install != nil {
				t.Log("in this process, since", needsOwnDaemon[name])
			}
			run(t)
		})
	}

	var groups sync.WaitGroup
	alone := make(chan struct{})
	groups.Go(func() {
		var once sync.Once
		defer once.Do(func() { close(alone) })
		t.Run("in-process", func(t *testing.T) {
			ownCase(t, unboundedCase, func(t *testing.T) { unboundedOutput(newRig(t, s)) })
			once.Do(func() { close(alone) })
			inTurns(turns, append([]string{failedCreatesCase}, own...), func(name string) {
				ownCase(t, name, func(t *testing.T) {
					switch name {
					case failedCreatesCase:
						failedCreates(t, s)
					case poolsCase: // every daemon tells a Pooler to keep its pools and no others
						apart := *s
						apart.driver, apart.remote = remote.Open(t)
						warmPools(newRig(t, &apart))
					default:
						all[name](newRig(t, s))
					}
				})
			})
		})
	})
	if <-alone; remote.Install != nil {
		t.Run("installed", func(t *testing.T) {
			site := newSite(t, remote.Install(t))
			sharedCase := func(name string, steps *lockstep) {
				t.Run(name, func(t *testing.T) {
					installed.Add(1)
					all[name](newGuestRig(t, s, site, steps))
				})
			}
			steps := &lockstep{members: len(restarting)}
			inTurns(make(chan struct{}, len(restarting)), restarting, func(name string) {
				defer steps.leave()
				sharedCase(name, steps)
			})
			inTurns(turns, shared, func(name string) { sharedCase(name, nil) })
		})
	}
	groups.Wait()
	t.Logf("%d cases ran against the installed daemon, and %d against daemons in this process", installed.Load(), inProcess.Load())
}

// divide puts the cases that wait for clocks first, so that they do not end the run alone.
func divide(t *testing.T, all map[string]func(*rig), installed bool) (own, shared, restarting []string) {
	for _, name := range slices.Concat(slices.Collect(maps.Keys(needsOwnDaemon)), restartsDaemon) {
		if all[name] == nil && name != unboundedCase && name != failedCreatesCase {
			t.Fatalf("there is no case %q", name)
		}
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(clockCases)), slices.Sorted(maps.Keys(cases))) {
		switch {
		case !installed || needsOwnDaemon[name] != "":
			own = append(own, name)
		case slices.Contains(restartsDaemon, name):
			restarting = append(restarting, name)
		default:
			shared = append(shared, name)
		}
	}
	return own, shared, restarting
}

// inTurns returns once all have run.
func inTurns(turns chan struct{}, names []string, run func(name string)) {
	var all sync.WaitGroup
	for _, name := range names {
		turns <- struct{}{}
		all.Go(func() {
			defer func() { <-turns }()
			run(name)
		})
	}
	all.Wait()
}
