package proctree

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// The cases are the same on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func statLine(name, state string, threads int) []byte {
	return fmt.Appendf(nil, "7 (%s) %s 4 5 6 0 -1 0 0 0 0 0 0 0 0 0 20 0 %d 0 22 23 24 18446744073709551615 0\n", name, state, threads)
}

func FuzzANameCannotForgeFields(f *testing.F) {
	for _, name := range []string{"sh", "", "a b", ") Z 1 1 1 (", "))", "(", "a\nb", "\xff", string(statLine("x", "Z", 1))} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		want := Proc{PID: 7, Parent: 4, Session: 6, Started: 22, Resident: 24}
		if got, err := parseStat(7, statLine(name, "S", 1)); got != want || err != nil {
			t.Errorf("got %+v, %v", got, err)
		}
		if got, err := parseStat(7, []byte(name)); err == nil && got.PID != 7 {
			t.Errorf("the name alone gave %+v", got)
		}
	})
}

func TestParseStat(t *testing.T) {
	for _, c := range []struct {
		state   string
		threads int
		dead    bool
	}{{"Z", 1, true}, {"X", 0, true}, {"Z", 2, false}, {"T", 1, false}} {
		if p, err := parseStat(7, statLine("sh", c.state, c.threads)); err != nil || p.Dead != c.dead {
			t.Errorf("%+v: got %+v, %v", c, p, err)
		}
	}
	if p, err := parseStat(7, statLine("sh", "S", 1)[:40]); err == nil {
		t.Errorf("half a line gave %+v", p)
	}
}

func TestTreesAgainstClimbingToEachAncestor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parents, matches := make(map[int]int), make(map[int]bool)
		var procs []Proc
		var want []int
		for pid := range rapid.IntRange(0, 20).Draw(t, "count") {
			parents[pid], matches[pid] = rapid.IntRange(-2, pid-1).Draw(t, "parent"), rapid.IntRange(0, 4).Draw(t, "match") == 4
			procs = append(procs, Proc{PID: pid, Parent: parents[pid]})
			for above := pid; above >= 0; above = parents[above] {
				if matches[above] {
					want = append(want, pid)
					break
				}
			}
		}
		var got []int
		for _, p := range Trees(rapid.Permutation(procs).Draw(t, "order"), func(p Proc) bool { return matches[p.PID] }) {
			if slices.Contains(want, p.Parent) && !slices.Contains(got, p.Parent) {
				t.Fatalf("%d comes before its parent", p.PID)
			}
			got = append(got, p.PID)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

// startMarked starts a shell that has a child, and an orphan in another session
// with no environment. All three end with the test, when their input does.
func startMarked(t *testing.T, mark Mark, label uint64) (pids []int) {
	testenv.Tool(t, "setsid")
	cmd := exec.CommandContext(t.Context(), "sh", "-c", `read go; exec 3<&0; echo $$; cat <&3 & echo $!; (setsid env -i sh -c 'echo $$; read end' <&3 &); echo 0; wait`)
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	must(t, errIn, errOut, cmd.Start())
	t.Cleanup(func() {
		must(t, in.Close())
		_ = cmd.Wait() // it may have been killed
	})
	must(t, mark.Set(cmd.Process.Pid, label))
	_, err := io.WriteString(in, "\n")
	must(t, err)
	lines := bufio.NewReader(out)
	for range 4 {
		var pid int
		_, err := fmt.Fscanln(lines, &pid)
		if must(t, err); pid != 0 { // 0 says that the orphan's parent is gone
			pids = append(pids, pid)
		}
	}
	return pids
}

func alive(pid int) bool {
	p, err := Stat(pid)
	return err == nil && !p.Dead
}

func TestKillEndsAllThatIsMarkedAndNothingElse(t *testing.T) {
	for _, mark := range []Mark{CommandMark, SandboxMark} {
		label := uint64(os.Getpid()) << 32
		doomed, spared := startMarked(t, mark, label), startMarked(t, mark, label+1)
		must(t, Kill(t.Context(), func() ([]Proc, error) {
			procs, err := List()
			// Whatever Get gets wrong, only this test's own processes are at stake.
			procs = slices.DeleteFunc(procs, func(p Proc) bool { return !slices.Contains(doomed, p.PID) && !slices.Contains(spared, p.PID) })
			return Trees(procs, func(p Proc) bool { return mark.Get(p.PID) == label }), err
		}))
		for i := range doomed {
			if alive(doomed[i]) || !alive(spared[i]) || mark.Get(spared[i]) != label+1 {
				t.Errorf("%s: of the doomed, %d is alive: %v; of the spared, %d has the label %d", mark.row, doomed[i], alive(doomed[i]), spared[i], mark.Get(spared[i]))
			}
		}
	}
}

func TestAnOrdinaryLimitIsNoLabel(t *testing.T) {
	pid := startMarked(t, CommandMark, 1)[0]
	for _, soft := range []uint64{1 << 20, unix.RLIM_INFINITY} {
		must(t, unix.Prlimit(pid, CommandMark.resource, &unix.Rlimit{Cur: soft, Max: unix.RLIM_INFINITY}, nil))
		if label := CommandMark.Get(pid); label != 0 {
			t.Errorf("a limit of %d reads as the label %d", soft, label)
		}
	}
}

func TestKillGivesUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	const impossible = 1<<22 + 1 // above the highest pid that Linux gives
	for _, failure := range []error{nil, syscall.EIO} {
		err := Kill(ctx, func() ([]Proc, error) { return []Proc{{PID: impossible}}, failure })
		if want := cmp.Or(failure, context.Canceled); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
