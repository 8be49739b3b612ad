package drivertest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// brief is so many seconds that a test's next call comes first, however busy the machine.
func (s *suite) brief() float64 {
	if s.support.Emulated || s.traits.Remote {
		return 10
	}
	return 3
}

// awaitEntry returns the sandbox's first entry with that action.
func (b box) awaitEntry(action string) client.Entry {
	b.r.Helper()
	events, err := b.r.api.Events(b.r.ctx, client.EventOptions{Sandbox: b.ID, After: new(int64)})
	b.r.must(err)
	defer events.Close()
	for {
		e, err := events.Next()
		if b.r.must(err); e.Action == action {
			return e
		}
	}
}

func whatIsUse(r *rig) {
	b := r.create(client.CreateRequest{TTLSeconds: 3600})
	process := b.detach("read line")
	closing := func(s *client.Stream, err error) error {
		if err == nil {
			r.Cleanup(s.Close)
		}
		return err
	}
	usedAt := b.state().LastUsedAt
	_, listErr := r.api.List(r.ctx, client.ListOptions{})
	_, metricsErr := r.api.Metrics(r.ctx, b.ID)
	_, processesErr := r.api.Processes(r.ctx, b.ID)
	_, outputErr := r.api.Output(r.ctx, b.ID, process)
	const more = 30 * time.Minute
	extended, extendErr := r.api.Extend(r.ctx, b.ID, more)
	watch, err := r.api.Watch(r.ctx, b.ID, ".", false)
	r.must(listErr, metricsErr, processesErr, outputErr, extendErr, err,
		closing(r.api.Replay(r.ctx, b.ID, process)), closing(r.api.Follow(r.ctx, b.ID, process)))
	defer watch.Close()
	equal(r, "the last use, after looking in every way", b.state().LastUsedAt, usedAt)
	equal(r, "what extend adds", extended.ExpiresAt.Sub(b.ExpiresAt), more)
	if r.traits.Remote {
		r.contains("extending it past the end that its instance keeps", fmt.Sprint(second(r.api.Extend(r.ctx, b.ID, 300*24*time.Hour))), "cannot run that long")
	}

	for _, use := range []func(){
		func() { b.write("file", "text") }, func() { b.read("file") }, func() { b.sh("true") },
		func() { b.attach(process) }, func() {}, // the client is still waiting
	} {
		use()
		now := b.state()
		equal(r, "a use resets the idle clock", now.LastUsedAt.After(usedAt), true)
		equal(r, "the end of its lifetime", now.ExpiresAt, extended.ExpiresAt)
		usedAt = now.LastUsedAt
	}
}

func idleClock(r *rig) {
	// Each outlasts the idle clock twice over.
	silent, busy := fmt.Sprint("sleep ", 2*r.brief()), fmt.Sprintf("timeout %v sh -c 'while :; do :; done'", 2*r.brief())
	talking := fmt.Sprintf("for i in $(seq %v); do echo; read -t 1; done", 2*r.brief())
	var boxes []box
	for _, script := range []string{busy, talking, "sleep 600"} {
		b := r.create(client.CreateRequest{TTLSeconds: r.brief()})
		b.detach(script + "; touch finished; exec sleep 600")
		boxes = append(boxes, b)
	}
	logs, err := r.api.Follow(r.ctx, boxes[2].ID, 1)
	r.must(err)
	defer logs.Close()
	waited := r.create(client.CreateRequest{TTLSeconds: r.brief()})
	waited.sh(silent + "; touch finished")

	for i, b := range append(boxes, waited) {
		removal := b.awaitEntry("sandbox.remove")
		equal(r, "who removed it, and why", removal.Actor+": "+removal.Detail+": "+removal.Result, fmt.Sprintf("paddockd: it was idle for %vs: ok", r.brief()))
		_, err := r.api.GetRemains(r.ctx, b.ID)
		equal(r, fmt.Sprintf("sandbox %d was left to finish", i), err == nil, i != 2)
	}
}

func lifetime(r *rig) {
	repo := testenv.NewRepo(r, map[string]string{"file": "old"})
	b := r.create(client.CreateRequest{Repo: repo.Dir, LifetimeSeconds: 2 * r.brief()})
	t := b.open("echo new >file; echo ready; while :; do echo; sleep 0.1; done")
	t.expect("ready\n")
	if !r.inOthersKernel() { // see frozenAgent
		b.signalFromOutside(syscall.SIGSTOP) // so nothing inside can help
	}
	var err error
	for err == nil {
		_, err = t.Next()
	}
	r.contains("what the waiting client hears", err.Error(), "lifetime")
	equal(r, "it was not early", b.awaitEntry("sandbox.stop").Time.Before(b.ExpiresAt), false)
	equal(r, "the removal", b.awaitEntry("sandbox.remove").Result, "ok")
	equal(r, "the saved edit", b.savedFile(repo), "new")
}

func stoppedByAClock(r *rig) {
	repo := testenv.NewRepo(r, map[string]string{"file": "old"})
	b := r.create(client.CreateRequest{Repo: repo.Dir, LifetimeSeconds: 2 * r.brief(), OnIdle: client.OnIdleStop})
	b.sh("echo new >file; mkdir closed; touch closed/file; chmod 0 closed/file; chmod 555 closed")
	byHand := r.create(client.CreateRequest{Repo: repo.Dir, TTLSeconds: r.brief(), OnIdle: client.OnIdleStop})
	byHand.write("file", "by hand")
	_, err := r.api.Stop(r.ctx, byHand.ID)
	r.must(err)
	byHand.awaitEntry("sandbox.save")
	equal(r, "the edit of one that was stopped already", byHand.savedFile(repo), "by hand")
	testenv.Eventually(r, "it says where its work is", func() bool { return strings.Contains(b.state().Reason, "saved to branch paddock/"+b.Name) })
	equal(r, "the saved edit", b.savedFile(repo), "new")
	equal(r, "how long it is kept", b.state().RemoveAt.Sub(b.ExpiresAt), 7*24*time.Hour)
	_, err = r.api.Start(r.ctx, b.ID)
	equal(r, "starting it past its lifetime", client.CodeOf(err), client.CodeConflict)
	_, extendErr := r.api.Extend(r.ctx, b.ID, time.Hour)
	_, err = r.api.Start(r.ctx, b.ID)
	r.must(extendErr, err)
	equal(r, "its files", b.sh("cat file; stat -c %a closed closed/file"), "new\n555\n0")
}

func keptByAClock(r *rig) {
	repo := testenv.NewRepo(r, map[string]string{"file": "old"})
	b := r.create(client.CreateRequest{Repo: repo.Dir, TTLSeconds: r.brief()})
	waiting := b.open("echo new >file; echo ready; read line")
	waiting.expect("ready\n")
	dotGit := filepath.Join(repo.Dir, ".git")
	r.must(os.Rename(dotGit, dotGit+".away"))
	waiting.say("\n")
	equal(r, "the removal", b.awaitEntry("sandbox.remove").Result, string(client.CodeUnsaved))
	equal(r, "its state", b.state().State, client.StateStopped)
	r.contains("the reason", b.state().Reason, "could not be saved")

	r.must(os.Rename(dotGit+".away", dotGit))
	r.stopDaemon()
	r.startDaemon() // which tries again at once
	r.atLength("it is removed", func() bool {
		_, err := r.api.Get(r.ctx, b.ID)
		return client.CodeOf(err) == client.CodeNotFound
	})
	equal(r, "the saved edit", b.savedFile(repo), "new")
}

func overdueAfterARestart(r *rig) {
	idle := r.create(client.CreateRequest{TTLSeconds: r.brief(), OnIdle: client.OnIdleStop})
	holder := idle.open("read line")
	working := r.create(client.CreateRequest{TTLSeconds: r.brief()})
	working.detach("while :; do echo; read -t 0.2; done")
	holder.say("\n")
	holder.wait()
	// What is stored of the last use may be a little later than the truth.
	due := idle.state().IdleAt.Add(time.Duration(r.brief() / 3 * float64(time.Second)))
	r.stopDaemon()
	testenv.Eventually(r, "the idle clock has run out", func() bool { return time.Now().After(due) })
	r.startDaemon()
	r.contains("why the idle one is stopped", idle.state().Reason, "idle")
	equal(r, "the one that worked meanwhile", working.state().State, client.StateRunning)
}
