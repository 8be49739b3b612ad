package agent

import (
	"os"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// oomWatch steers the kernel's out-of-memory killer away from the agent, and
// tells which commands it hit. A nil watch is for a sandbox where no kernel does
// the killing.
type oomWatch struct {
	counter *os.File
	// score is nil where the commands have a cgroup to themselves.
	score   *os.File
	claimed int64
}

func newOOMWatch(setup link.Setup) (w *oomWatch, err error) {
	if setup.OOMCounter == 0 {
		return nil, nil
	}
	syscall.CloseOnExec(setup.OOMCounter)
	w = &oomWatch{counter: os.NewFile(uintptr(setup.OOMCounter), "counter")}
	if setup.Cgroup == 0 { // once the agent forbids tracing it can no longer open this
		w.score, err = os.OpenFile("/proc/self/oom_score_adj", os.O_RDWR, 0)
	}
	return w, err
}

// preferChildren makes the children started until restore is called the first victims.
func (w *oomWatch) preferChildren() (restore func()) {
	if w == nil || w.score == nil {
		return func() {}
	}
	// A failure here only changes who dies first.
	old := make([]byte, 8)
	n, _ := w.score.ReadAt(old, 0)
	_, _ = w.score.WriteAt([]byte("1000"), 0)
	return func() { _, _ = w.score.WriteAt(old[:n], 0) }
}

func (w *oomWatch) count() int64 {
	if w == nil {
		return 0
	}
	data := make([]byte, 512)
	n, _ := w.counter.ReadAt(data, 0) // a short read is the whole file
	return cgroup.ParseOOMKills(data[:n])
}

// claim reports whether a command lost a process to the killer. The
// kernel does not say whom it killed, so a kill goes to every command that died
// of SIGKILL meanwhile, or else to the first that fails after it.
func (w *oomWatch) claim(before int64, code int) bool {
	now := w.count()
	if now <= before || now <= w.claimed && code != sandbox.ExitKilled {
		return false
	}
	w.claimed = now
	return true
}
