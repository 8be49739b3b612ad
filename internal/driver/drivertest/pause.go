package drivertest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// withCounter starts a server that counts in memory, and asks it once.
func (b box) withCounter() box {
	b.r.Helper()
	t := b.attach(b.withProbe().detach("exec ./probe count 127.0.0.1:${PORT:-8000}"))
	t.expect("counting\n")
	t.Close()
	b.sh("rm probe")
	equal(b.r, "the first count", b.count(), "1")
	return b
}

// count returns "none" if no server is counting.
func (b box) count() string {
	b.r.Helper()
	return b.sh("cat 2>/dev/null </dev/tcp/127.0.0.1/${PORT:-8000} || echo none")
}

// ifMemory returns what is expected of this boundary.
func (r *rig) ifMemory(kept, lost string) string {
	if r.traits.KeepsMemory {
		return kept
	}
	return lost
}

func (b box) pause() client.Sandbox {
	b.r.Helper()
	s, err := b.r.api.Pause(b.r.ctx, b.ID)
	b.r.must(err)
	return s
}

// scatter leaves a file wherever the sandbox has a place of its own for one.
func (b box) scatter() {
	b.r.Helper()
	b.sh("echo workspace >scattered")
	if b.r.traits.OwnRoot {
		b.sh("echo home >~/scattered; echo tmp >/tmp/scattered")
	}
	if b.r.traits.RootUser {
		equal(b.r, "writing as root", b.exec(client.Command{Cmd: "echo root >/opt/scattered", User: "root"}).ExitCode, 0)
	}
}

func (b box) gather(what string) {
	b.r.Helper()
	files, want := "scattered", "workspace"
	if b.r.traits.OwnRoot {
		files, want = files+" ~/scattered /tmp/scattered", want+"\nhome\ntmp"
	}
	if b.r.traits.RootUser {
		files, want = files+" /opt/scattered", want+"\nroot"
	}
	equal(b.r, what, b.sh("cat "+files), want)
}

func pauseAndResume(r *rig) {
	repo := testenv.NewRepo(r, map[string]string{"file": "old"})
	b := r.create(client.CreateRequest{Repo: repo.Dir}).withCounter()
	b.scatter()
	killed := b.detach("sleep 600 & wait")
	r.must(r.api.Kill(r.ctx, b.ID, killed))
	waiting := b.open("echo ready; read line; echo $line >file; exit 7")
	waiting.expect("ready\n")
	procs := b.onHost()

	paused := b.pause()
	equal(r, "its state", paused.State, client.StatePaused)
	equal(r, "what it keeps", paused.Kept.What, r.ifMemory(client.KeptMemory, client.KeptFiles))
	equal(r, "it says if it loses processes", paused.Kept.Why == "", r.traits.KeepsMemory)
	equal(r, fmt.Sprintf("of its %d processes on the host, those left", len(procs)), countAlive(procs), 0)
	if event, err := waiting.Next(); r.traits.KeepsMemory {
		r.contains("what a waiting client hears", fmt.Sprint(event.Exit, err), "paused")
	}
	metrics, err := r.api.Metrics(r.ctx, b.ID)
	r.must(err)
	equal(r, "its memory", metrics.MemoryBytes, 0)
	_, err = r.api.Processes(r.ctx, b.ID)
	equal(r, "looking at it", client.CodeOf(err), client.CodeNotRunning)
	r.stopDaemon()
	r.startDaemon()
	equal(r, "its state under the next daemon, and paused twice", b.state().State+b.pause().State, client.StatePaused+client.StatePaused)

	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			if _, err := r.api.Stat(r.ctx, b.ID, "file"); err != nil {
				r.Errorf("waking it: %v", err)
			}
		})
	}
	callers.Wait()
	equal(r, "its state after a use", b.state().State, client.StateRunning)
	equal(r, "the count", b.count(), r.ifMemory("2", "none"))
	b.gather("its files")
	if r.traits.KeepsMemory {
		equal(r, "what was killed", b.sh("! grep -sx sleep /proc/[0-9]*/comm"), "")
		again := b.attach(waiting.Process.ID)
		again.say("new\n")
		equal(r, "the command that was paused", again.wait().ExitCode, 7)
		b.awaitExitOf(waiting.Process.ID, 7)
	}

	b.sh("echo new >file")
	b.pause()
	resumed, err := r.api.Resume(r.ctx, b.ID)
	r.must(err)
	equal(r, "its state after a resume", resumed.State, client.StateRunning)
	equal(r, "the count after a second pause", b.count(), r.ifMemory("3", "none"))
	b.pause()
	equal(r, "the work of a paused sandbox", repo.Git("show", r.remove(b).Branch+":file"), "new")
}

// awaitExitOf waits for the audit record to conclude a command.
func (b box) awaitExitOf(process, code int) {
	b.r.Helper()
	events, err := b.r.api.Events(b.r.ctx, client.EventOptions{Sandbox: b.ID, After: new(int64)})
	b.r.must(err)
	defer events.Close()
	for {
		e, err := events.Next()
		if b.r.must(err); e.Action == "command.exit" && e.Process == process {
			equal(b.r, "its recorded end", e.Exit != nil && e.Exit.ExitCode == code, true)
			return
		}
	}
}

// checkClock fails unless a sandbox's time lies between two readings of the host's, within a second.
func (b box) checkClock(what string) {
	b.r.Helper()
	before := time.Now()
	nanoseconds, err := strconv.ParseInt(b.sh("date +%s%N"), 10, 64)
	b.r.must(err)
	if inside := time.Unix(0, nanoseconds); inside.Before(before.Add(-time.Second)) || inside.After(time.Now().Add(time.Second)) {
		b.r.Errorf("%s: it says %v at %v", what, inside, before)
	}
}

func idleIntoPause(r *rig) {
	repo := testenv.NewRepo(r, map[string]string{"file": "old"})
	b := r.create(client.CreateRequest{Repo: repo.Dir, TTLSeconds: r.brief(), OnIdle: client.OnIdlePause}).withCounter()
	b.sh(fmt.Sprint("echo new >file; sleep ", 2*r.brief()))
	equal(r, "the count, after a silent command that outlasted the idle clock", b.count(), "2")
	// On a busy host it may have been paused once already, before its first command.
	testenv.Eventually(r, "it is paused", func() bool { return b.state().State == client.StatePaused })
	pause := b.awaitEntry("sandbox.pause")
	equal(r, "who paused it", pause.Actor+": "+pause.Result, "paddockd: ok")
	r.contains("the reason", b.state().Reason, "saved to branch paddock/"+b.Name)
	equal(r, "the saved edit", b.savedFile(repo), "new")

	asleep := time.Now()
	testenv.Eventually(r, "it has been paused for a while", func() bool { return time.Since(asleep) > 2*time.Second })
	if r.traits.OwnRoot {
		b.fork(client.ForkRequest{})[0].checkClock("the time in a fork of a paused sandbox")
		equal(r, "the parent's state", b.state().State, client.StatePaused)
	}
	b.checkClock("the time at the first command after a pause")
	equal(r, "the count", b.count(), r.ifMemory("3", "none"))
	processes, err := r.api.Processes(r.ctx, b.ID)
	r.must(err)
	equal(r, "the git that saved its work is listed", slices.ContainsFunc(processes, func(p client.Process) bool { return strings.HasPrefix(p.Command, "git") }), false)
}

func clocksInAPause(r *rig) {
	repo := testenv.NewRepo(r, map[string]string{"file": "old"})
	timed := r.create(client.CreateRequest{TTLSeconds: r.brief()})
	p, err := r.api.Detach(r.ctx, timed.ID, client.StartRequest{Command: client.Command{Cmd: "sleep 600", TimeoutSeconds: r.brief()}})
	r.must(err)
	timed.pause()
	b := r.create(client.CreateRequest{Repo: repo.Dir, LifetimeSeconds: 3 * r.brief(), OnIdle: client.OnIdlePause})
	b.sh("echo new >file")
	b.pause()
	r.contains("why it was stopped", b.awaitEntry("sandbox.stop").Detail, "lifetime")
	b.awaitEntry("sandbox.save")
	equal(r, "the saved edit", b.savedFile(repo), "new")
	equal(r, "its image is kept", fstree.Exists(filepath.Join(b.dir(), "image")), false)

	equal(r, "one whose idle clock would have removed it", timed.state().State, client.StatePaused)
	if r.traits.KeepsMemory {
		equal(r, "a command whose timeout passed meanwhile", timed.attach(p.ID).wait().TimedOut, true)
	}
	timed.sh("true")
}

// changeBeneath returns a mount, and what replaces the file in it as a package manager would.
func (r *rig) changeBeneath() (mount []client.Mount, change func()) {
	dir := testenv.Dir(r)
	file := filepath.Join(dir, "library")
	r.must(os.Chmod(dir, 0o755), os.WriteFile(file, []byte("one"), 0o644))
	return []client.Mount{{Source: dir, Target: "/opt/host"}}, func() {
		r.must(os.WriteFile(file+".new", []byte("another"), 0o644), os.Rename(file+".new", file))
	}
}

func hostChangesBeneath(r *rig) {
	if !r.traits.KeepsMemory {
		r.Skip("it keeps no memory to lose")
	}
	mounts, change := r.changeBeneath()
	var holding [2]box
	for i := range holding {
		holding[i] = r.create(client.CreateRequest{Mounts: mounts}).withCounter()
		holding[i].scatter()
		holding[i].attach(holding[i].detach("exec 3</opt/host/library; echo open; read line")).expect("open\n")
	}
	paused, running, bystander := holding[0], holding[1], r.create(client.CreateRequest{Mounts: mounts}).withCounter()
	bystander.sh("cat /opt/host/library")
	paused.snapshot(client.SnapshotRequest{Name: "before"})
	paused.pause()
	bystander.pause()
	change()

	equal(r, "the count of one that had only read the file", bystander.count(), "2")
	for _, b := range []box{paused, r.create(client.CreateRequest{Template: "before"})} {
		equal(r, "the count of one that had it open", b.count(), "none")
		r.contains("why", b.state().Kept.Why, "/opt/host/library")
		b.gather("its files")
	}
	if _, err := r.api.Pause(r.ctx, running.ID); err != nil { // unless the boundary can keep the old file's content
		r.contains("a pause that would lose processes", err.Error(), "/opt/host/library")
	}
	equal(r, "the count of one that was running meanwhile", running.count(), "2")
}

func pausedMount(r *rig) {
	if !r.traits.OwnRoot {
		r.Skip("it has no mounts")
	}
	repo := testenv.NewRepo(r, map[string]string{"file": "old"})
	b, ok := r.mount(client.CreateRequest{Repo: repo.Dir})
	if !ok {
		return
	}
	b.withCounter()
	_, forkErr := r.api.Fork(r.ctx, b.ID, client.ForkRequest{FilesOnly: true})
	_, snapshotErr := r.api.Snapshot(r.ctx, b.ID, client.SnapshotRequest{Name: "live"})
	for _, err := range []error{forkErr, snapshotErr} {
		equal(r, "copying it", client.CodeOf(err), client.CodeRefused)
		r.contains("the reason", fmt.Sprint(err), "live mount of "+repo.Dir)
	}
	b.pause()
	repo.Write("file", "edited meanwhile")
	equal(r, "the host's edit", b.sh("cat file"), "edited meanwhile")
	equal(r, "the count", b.count(), r.ifMemory("2", "none"))
	equal(r, "its guards", b.sh("touch new; ! echo 2>/dev/null >.git/hooks/pre-commit"), "")
}

func busyThroughPauses(r *rig) {
	if !r.traits.KeepsMemory {
		r.Skip("it keeps no memory")
	}
	b := r.empty().withProbe()
	process := b.detach("./probe churn 2>&1")
	for round := range 4 {
		t := b.attach(process)
		t.say("\n")
		t.expect(strings.Repeat("well\n", round+1))
		t.Close()
		if round%2 == 0 {
			b.pause()
		} else {
			b.snapshot(client.SnapshotRequest{Name: "busy", Replace: true})
		}
	}
}

// blockedThroughAPause uses Perl since, unlike most runtimes, it does not try an interrupted call again.
func blockedThroughAPause(r *rig) {
	if !r.traits.KeepsMemory {
		r.Skip("skipped: its pause ends the processes")
	}
	testenv.Tool(r, "perl")
	b := r.empty()
	server := b.detach(`exec perl -MIO::Socket::INET -e '$| = 1; $l = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 1);
		print "accepting\n"; accept($c, $l) or die "accept: $!"; print "receiving\n"; defined recv($c, $text, 9, 0) or die "recv: $!"; print $text'`)
	b.attach(server).expect("accepting\n")
	b.pause()
	sender := b.open("exec 3<>/dev/tcp/127.0.0.1/8000; echo connected; cat >&3")
	sender.expect("connected\n")
	b.attach(server).expect("receiving\n")
	_, err := r.api.Snapshot(r.ctx, b.ID, client.SnapshotRequest{Name: "blocked"})
	r.must(err, r.api.RemoveTemplate(r.ctx, "", "blocked"))
	sender.say("arrived\n")
	b.attach(server).expect("arrived\n")
}
