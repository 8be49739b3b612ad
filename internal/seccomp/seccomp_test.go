package seccomp

import (
	"encoding/binary"
	"errors"
	"flag"
	"math"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// The cases are the same on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

var native = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]

// judge runs a filter on one call.
func judge(t rapid.TB, rules []Rule, otherwise Action, arch, call uint32, args []uint32) Action {
	t.Helper()
	program, err := Assemble(rules, otherwise)
	if err != nil {
		t.Fatal(err)
	}
	var code []bpf.Instruction
	for _, f := range program {
		code = append(code, bpf.RawInstruction{Op: f.Code, Jt: f.Jt, Jf: f.Jf, K: f.K}.Disassemble())
	}
	vm, err := bpf.NewVM(code)
	if err != nil {
		t.Fatal(err)
	}
	words := []uint32{call, arch, 0, 0}
	for _, arg := range args {
		words = append(words, arg, 0xdeadbeef) // the high half must not count
	}
	// This machine loads words in network order, where the kernel's loads its own.
	data, err := binary.Append(nil, binary.BigEndian, words)
	if err != nil {
		t.Fatal(err)
	}
	verdict, err := vm.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return Action(verdict)
}

func TestTheFirstMatchingRuleDecides(t *testing.T) {
	value := rapid.SampledFrom([]uint32{0, 1, 2, 3, 1 << 31, math.MaxUint32})
	condition := rapid.Custom(func(t *rapid.T) Condition {
		return Condition{rapid.UintRange(0, 5).Draw(t, "index"), value.Draw(t, "mask"), value.Draw(t, "value"), rapid.Bool().Draw(t, "below")}
	})
	rapid.Check(t, func(t *rapid.T) {
		var rules []Rule
		for i, c := range rapid.SliceOfN(rapid.Ptr(condition, true), 0, 12).Draw(t, "conditions") {
			rules = append(rules, Rule{rapid.IntRange(0, 3).Draw(t, "call"), c, Return(unix.Errno(i))})
		}
		args := rapid.SliceOfN(value, 6, 6).Draw(t, "args")
		holds := func(c *Condition) bool {
			return c == nil || c.Below && args[c.Index]&c.Mask < c.Value || !c.Below && args[c.Index]&c.Mask == c.Value
		}
		for call := range 5 {
			want := Allow
			for _, r := range rules {
				if r.Call == call && holds(r.If) {
					want = r.Action
					break
				}
			}
			if got := judge(t, rules, Allow, native, uint32(call), args); got != want {
				t.Fatalf("call %d: got %#x, want %#x", call, got, want)
			}
		}
	})
}

func TestOtherNumberingsCannotSlipPastARule(t *testing.T) {
	rules := []Rule{{Call: unix.SYS_GETPGID, Action: Return(unix.EPERM)}}
	for name, c := range map[string]struct{ arch, call uint32 }{
		"i386": {unix.AUDIT_ARCH_I386, 1},
		"arm":  {unix.AUDIT_ARCH_ARM, unix.SYS_GETPGID},
		"x32":  {unix.AUDIT_ARCH_X86_64, 1<<30 | unix.SYS_GETPGID},
	} {
		if got := judge(t, rules, Allow, c.arch, c.call, nil); got != Return(unix.ENOSYS) {
			t.Errorf("%s: got %#x, want ENOSYS", name, got)
		}
	}
}

// A filter is for good, so the test runs itself again to install one.
func TestInstall(t *testing.T) {
	const marker = "PADDOCK_TEST_FILTERED"
	if os.Getenv(marker) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestInstall$", "-test.v")
		child.Env = append(os.Environ(), marker+"=1", "GORACE=atexit_sleep_ms=0")
		if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	started, installed, result := make(chan struct{}), make(chan struct{}), make(chan error)
	go func() { // on a thread that is older than the filter
		runtime.LockOSThread()
		close(started)
		<-installed
		_, err := unix.Getpgid(0)
		result <- err
	}()
	<-started
	if err := Install(nil); err == nil {
		t.Error("an empty program was installed")
	}
	program, err := Assemble([]Rule{{unix.SYS_GETPGID, &Condition{Mask: math.MaxUint32}, Return(unix.EXDEV)}}, Allow)
	if err := errors.Join(err, Install(program.Bytes())); err != nil {
		t.Fatal(err)
	}
	close(installed)
	if err := <-result; !errors.Is(err, unix.EXDEV) {
		t.Errorf("a call that matches gave %v", err)
	}
	if _, err := unix.Getpgid(os.Getpid()); err != nil {
		t.Errorf("a call that does not match gave %v", err)
	}
}
