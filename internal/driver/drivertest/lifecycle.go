package drivertest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func restart(r *rig) {
	b := r.empty()
	id := b.detach("echo before; read line; echo $line; exit 4")
	waiting := b.open("echo ready; sleep 600")
	waiting.expect("ready\n")
	r.stopDaemon()
	_, err := waiting.Next()
	equal(r, "what a waiting client hears", client.CodeOf(err), client.CodeUnavailable)

	r.startDaemon()
	t := b.attach(id)
	t.say("after\n")
	equal(r, "exit", t.wait(), client.Exit{ExitCode: 4})
	equal(r, "output", t.unread, "before\nafter\n")
	equal(r, "the other command runs", b.attach(waiting.Process.ID).Process.Running, true)
}

func stopAndStart(r *rig) {
	b := r.empty()
	b.sh("echo kept >file; setsid sleep 600 &")
	if r.traits.OwnRoot {
		b.sh("echo kept >~/file; touch /tmp/file")
	}
	procs := b.onHost()
	_, err := r.api.Stop(r.ctx, b.ID)
	r.must(err)
	equal(r, "processes left on the host", countAlive(procs), 0)
	_, err = r.api.Exec(r.ctx, b.ID, client.ExecRequest{Command: client.Command{Cmd: "true"}})
	equal(r, "a command meanwhile", client.CodeOf(err), client.CodeNotRunning)
	_, err = r.api.Start(r.ctx, b.ID)
	r.must(err)
	equal(r, "the file", b.sh("cat file"), "kept")
	if r.traits.OwnRoot {
		equal(r, "the home and /tmp", b.sh("cat ~/file; ls -A /tmp"), "kept")
	}
}

func exitsAreRecordedAcrossARestart(r *rig) {
	b := r.empty()
	id := b.detach("read line; exit 4")
	r.stopDaemon()
	r.startDaemon()
	b.attach(id).say("\n")
	e := b.awaitEntry("command.exit")
	equal(r, "the record", fmt.Sprint(e.Process, e.Command.Cmd, e.Exit.ExitCode), fmt.Sprint(id, "read line; exit 4", 4))
}

func killedAndRebooted(r *rig) {
	b := r.empty()
	b.write("file", "kept")
	kill := func() {
		procs := b.signalFromOutside(syscall.SIGKILL)
		testenv.Eventually(r, "its processes have died", func() bool { return countAlive(procs) == 0 })
	}
	comesBack := func(reason string) {
		equal(r, "its state", b.state().State, client.StateStopped)
		r.contains("the reason", b.state().Reason, reason)
		_, err := r.api.Start(r.ctx, b.ID)
		r.must(err)
		equal(r, "the file", b.read("file"), "kept")
	}
	kill()
	b.awaitEntry("sandbox.stop")
	comesBack("its processes")

	r.stopDaemon()
	kill()
	r.startDaemon()
	if r.traits.Remote { // the news comes from another machine, and this one's reboot is nothing to it
		testenv.Eventually(r, "it is stopped", func() bool { return b.state().State == client.StateStopped })
		comesBack("its processes")
		return
	}
	comesBack("while the daemon was not running")

	// A reboot ends every process and cgroup, and changes the boot's id.
	r.stopDaemon()
	handle, err := thisHost{r.home.Data()}.handle(b.ID)
	r.must(err)
	file := filepath.Join(b.dir(), "run", "handle.json")
	kill()
	_, _ = syscall.Wait4(handle.PID, nil, 0, nil) // it is this process's child, unless a daemon has reaped it
	data, err := os.ReadFile(file)
	r.must(err, handle.Cgroup.Remove(r.ctx), os.WriteFile(file, bytes.ReplaceAll(data, []byte(handle.Boot), []byte("earlier")), 0o600))
	r.startDaemon()
	comesBack("the host restarted")
}

func metrics(r *rig) {
	b := r.empty()
	measure := func() client.Metrics {
		m, err := r.api.Metrics(r.ctx, b.ID)
		r.must(err)
		return m
	}
	before := measure()
	// times prints the shell's own user and system time, as 0m1.234s.
	t := b.open(`head -c 20M /dev/urandom >file; printf -v held '%40000000s' x
		until times >used; read -r user _ <used; [[ $user != 0m0* ]]; do for i in {1..5000}; do :; done; done; echo ready; read line`)
	t.expect("ready\n")
	var after client.Metrics
	testenv.Eventually(r, "it is measured again", func() bool {
		after = measure()
		return after.DiskBytes-before.DiskBytes >= 20<<20 && after.CPUSeconds-before.CPUSeconds > 0.2 && after.MemoryBytes-before.MemoryBytes >= 35e6
	})
	equal(r, "the disk is not overstated", after.DiskBytes-before.DiskBytes < 30<<20, true)
	_, err := r.api.Stop(r.ctx, b.ID)
	r.must(err)
	stopped := measure()
	equal(r, "a stopped sandbox uses only the disk", stopped.MemoryBytes == 0 && stopped.DiskBytes >= 20<<20, true)
}
