package interpreter_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestFirstCallsShareOneServiceThatLeavesNoTrace(t *testing.T) {
	r := newRig(t)
	id := r.create(sandbox.Request{})
	const files = "find ~ /tmp /workspace"
	before := r.sh(id, files)
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() {
			if got := r.call(id, "POST /execute", `{"code": "n = globals().get('n', 0) + 1"}`); got.status != http.StatusOK || got.broken != nil {
				t.Errorf("got %+v", got)
			}
		})
	}
	calls.Wait()
	r.expect(id, "python", "n", "8")
	r.expect(id, "bash", "grep -la 'service[.]main' /proc/[0-9]*/cmdline | wc -l", "1\n")
	if list, err := r.m.Processes(r.ctx, id); err != nil || len(list) != 1 || list[0].Command != files {
		t.Errorf("the commands are %+v, %v", list, err)
	}
	if after := r.sh(id, files); after != before {
		t.Errorf("the files were\n%s\nand are\n%s", before, after)
	}
}

func TestContextsFollowTheirSandbox(t *testing.T) {
	r := newRig(t)
	testenv.Tool(t, "/usr/bin/node")
	id := r.create(sandbox.Request{Env: map[string]string{"WHO": "parent"}})
	check := func(id, who string) {
		t.Helper()
		r.expect(id, "python", "print(x, __import__('os').environ['WHO'])", "1 "+who+"\n")
		r.expect(id, "js", "console.log(x, process.env.WHO)", "1 "+who+"\n")
		r.expect(id, "bash", "echo $x $WHO", "1 "+who+"\n")
	}
	for _, language := range []string{"python", "js", "bash"} {
		r.run(id, language, "x=1")
	}

	must(t, r.m.Close())
	r.open()
	check(id, "parent")

	_, err := r.m.Pause(r.ctx, id)
	_, snapshotErr := r.m.Snapshot(r.ctx, id, sandbox.Snapshotting{Name: "ready"})
	_, resumeErr := r.m.Resume(r.ctx, id)
	must(t, err, snapshotErr, resumeErr)
	check(id, "parent")
	check(r.create(sandbox.Request{Template: "ready", Env: map[string]string{"WHO": "copy"}}), "copy")

	children, err := r.m.Fork(r.ctx, id, sandbox.Forking{Count: 1})
	must(t, err)
	check(children[0].ID, "parent")
	r.expect(children[0].ID, "python", "x = 2; x", "2")
	r.expect(id, "python", "x", "1")
}

func TestAKilledServiceBreaksItsAnswerAndStartsAgain(t *testing.T) {
	r := newRig(t)
	id := r.create(sandbox.Request{})
	if got := r.call(id, "POST /execute", `{"code": "kill -9 $PPID", "language": "bash"}`); got.status != http.StatusOK || got.broken == nil {
		t.Errorf("got %+v", got)
	}
	testenv.Eventually(t, "its kernel has ended too", func() bool { return r.sh(id, "grep -la 'no[e]diting' /proc/[0-9]*/cmdline | wc -l") == "0" })
	r.expect(id, "bash", "echo again", "again\n")
}

func TestRunningOutOfMemoryCostsOneContext(t *testing.T) {
	r := newRig(t)
	id := r.create(sandbox.Request{Limits: sandbox.Limits{Memory: 256 * sandbox.MiB}})
	r.run(id, "bash", "x=1")
	got := r.run(id, "python", "import time\nhoard = []\nfor _ in range(200): hoard.append(b'x' * (8 << 20)); time.sleep(0.02)")
	r.contains(got.failure, "DeadKernelError", "out of memory")
	r.expect(id, "python", "1", "1")
	r.expect(id, "bash", "echo $x", "1\n")
}

func TestAFloodIsCutOffInFlatMemory(t *testing.T) {
	testenv.Bulk(t)
	r := newRig(t)
	// A container, since gVisor does not report a process's peak.
	id := r.create(sandbox.Request{Boundary: "container", Trusted: true})
	peak := func() int {
		kib, err := strconv.Atoi(strings.TrimSpace(r.run(id, "bash", "awk '/VmHWM/ { print $2 }' /proc/$PPID/status").stdout))
		must(t, err)
		return kib
	}
	before := peak()
	for _, flood := range []string{"yes 0123456789", "tr '\\0' x </dev/zero"} {
		got := r.run(id, "python", "!"+flood+" | head -c 200M\n'end'")
		r.contains(got.stderr, "the output passed 16 MiB")
		if len(got.stdout) < 14<<20 || len(got.wire) > 17<<20 || got.result != "end" {
			t.Errorf("%s: got %d bytes of output, %d on the wire, and the result %q", flood, len(got.stdout), len(got.wire), got.result)
		}
	}
	if grown := peak() - before; grown > 8<<10 {
		t.Errorf("the service grew by %d KiB", grown)
	}

	got := r.run(id, "python", "for i in range(1100): display(i)")
	if r.contains(got.stderr, "the results passed 1000"); got.result != "999" {
		t.Errorf("the last result is %q", got.result)
	}
	got = r.run(id, "python", "['x' * (17 << 20)]")
	r.contains(got.stderr, "json is left out of a result")
	r.contains(got.result[1<<20:], "characters dropped")
	r.contains(r.run(id, "python", "for _ in range(5): display({'text/html': 'x' * (15 << 20)}, raw=True)").stderr, "64 MiB")
}

func TestTypeScriptWithItsPackage(t *testing.T) {
	r := newRig(t)
	testenv.Tool(t, "/usr/bin/node")
	modules := filepath.Join(os.Getenv("PADDOCK_TEST_CLIS"), "node_modules")
	if _, err := os.Stat(filepath.Join(modules, "typescript")); err != nil {
		testenv.Need(t, errors.New("PADDOCK_TEST_CLIS names no directory with the npm package typescript"))
	}
	id := r.create(sandbox.Request{Mounts: []sandbox.Mount{{Source: modules, Target: "/opt/node_modules"}}, Env: map[string]string{"NODE_PATH": "/opt/node_modules"}})
	r.expect(id, "ts", "import { sep } from 'node:path'\nenum Side { Left, Right }\nconst side: Side = await Promise.resolve(Side.Right)\nside", "1")
	r.expect(id, "typescript", "const join = <T,>(a: T): string => sep + a\njoin(Side[side])", "/Right")
	r.contains(r.run(id, "ts", "const n: = 1").failure, "SyntaxError")
}
