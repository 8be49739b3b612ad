package daemon_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestTheExamples(t *testing.T) {
	testenv.Tool(t, "curl")
	o := newOperator(t)
	fanout := filepath.Join(testenv.Dir(t), "fanout")
	build := exec.CommandContext(t.Context(), testenv.Tool(t, "go"), "build", "-o", fanout, "./examples/fanout")
	build.Dir = testenv.ModuleDir(t)
	must(t, build.Run())
	url, key := o.serve()
	for program, jobs := range map[string]int{filepath.Join(build.Dir, "examples", "loop.sh"): 25, fanout: 50} {
		out := o.Sh(fmt.Sprintf("PADDOCK_URL=%s PADDOCK_KEY=%s '%s'", url, key, program))
		var ids []string
		for n := 1; n <= jobs; n++ {
			found := regexp.MustCompile(fmt.Sprintf(`(?m)^job %d in (\w+): .*"%d\\n"`, n, n*n)).FindStringSubmatch(out)
			if found == nil {
				t.Fatalf("%s has no result of job %d:\n%s", program, n, out)
			}
			ids = append(ids, found[1])
		}
		if slices.Sort(ids); len(slices.Compact(ids)) != jobs {
			t.Errorf("%s shared sandboxes between jobs", program)
		}
		o.checkNothingLeft(ids)
	}
}

// outcome is that of one create, and of a command straight after it.
type outcome struct {
	id  string
	err error
}

func createFifty(t *testing.T, c *client.Client) <-chan outcome {
	outcomes := make(chan outcome, 50)
	for range cap(outcomes) {
		go func() {
			s, err := c.Create(t.Context(), client.CreateRequest{})
			if err == nil {
				var result client.ExecResult
				if result, err = c.Exec(t.Context(), s.ID, client.ExecRequest{Command: client.Command{Cmd: "hostname || uname -n"}}); err == nil && result.Stdout != s.Name+"\n" {
					err = fmt.Errorf("sandbox %s answered %+v", s.Name, result)
				}
			}
			outcomes <- outcome{s.ID, err}
		}()
	}
	return outcomes
}

func TestFiftyAtOnce(t *testing.T) {
	o := newOperator(t)
	c := o.remote(o.serve("--capacity", "50", "--queue-wait", "10m"))
	outcomes := createFifty(t, c)
	for range 50 {
		must(t, (<-outcomes).err)
	}
	if list, err := c.List(t.Context(), client.ListOptions{State: client.StateRunning}); err != nil || len(list) != 50 {
		t.Errorf("%d run: %v", len(list), err)
	}
}

func TestFiftyAtOnceWithRoomForTen(t *testing.T) {
	o := newOperator(t)
	c := o.remote(o.serve("--capacity", "10", "--queue", "30", "--parallel-starts", "10", "--queue-wait", "10m"))
	outcomes := createFifty(t, c)
	var running, all []string
	refused := 0
	for range 20 {
		if result := <-outcomes; result.err == nil {
			running = append(running, result.id)
		} else if wait, ok := client.RetryAfter(result.err); client.CodeOf(result.err) == client.CodeFull && ok && wait > 0 {
			refused++
		} else {
			t.Fatal(result.err)
		}
	}
	if len(running) != 10 || refused != 10 {
		t.Fatalf("%d run and %d were refused", len(running), refused)
	}
	// Each removal lets in one of the thirty that wait, and no more.
	for waiting := 30; len(running) > 0; waiting-- {
		list, err := c.List(t.Context(), client.ListOptions{State: client.StateRunning})
		if must(t, err); len(list) != len(running) {
			t.Fatalf("%d run, with %d waiting", len(list), waiting)
		}
		_, err = c.Remove(t.Context(), running[0])
		must(t, err)
		if running, all = running[1:], append(all, running[0]); waiting > 0 {
			result := <-outcomes
			must(t, result.err)
			running = append(running, result.id)
		}
	}
	o.checkNothingLeft(all)
}

func memoryOf(t *testing.T, pid int, row string) (bytes int64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), row+":")
	_, scanErr := fmt.Sscan(rest, &bytes)
	must(t, err, scanErr)
	return bytes << 10
}

func TestAGigabyteToASlowReader(t *testing.T) {
	testenv.Bulk(t)
	const size = 1 << 30
	o := newOperator(t)
	c, ctx := o.remote(o.serve()), t.Context()
	s, err := c.Create(ctx, client.CreateRequest{})
	must(t, err)
	before := memoryOf(t, o.process.Pid, "VmRSS")
	stream, err := c.Open(ctx, s.ID, client.StartRequest{Command: client.Command{Cmd: "exec head -c 1G /dev/zero"}})
	must(t, err)
	defer stream.Close()
	// The reader is slow in that it goes on only once the command has stood still, unable to write.
	var received, stalls int64
	for {
		if received >= stalls*size/4 && stalls < 4 {
			stalls++
			var last client.Metrics
			testenv.Eventually(t, "the command is held back", func() bool {
				now, err := c.Metrics(ctx, s.ID)
				must(t, err)
				still := now.MeasuredAt != last.MeasuredAt && !last.MeasuredAt.IsZero() && now.CPUSeconds == last.CPUSeconds
				last = now
				return still
			})
		}
		event, err := stream.Next()
		if must(t, err); event.Exit != nil {
			break
		}
		received += int64(len(event.Data))
	}
	grown := memoryOf(t, o.process.Pid, "VmHWM") - before
	t.Logf("the daemon's peak resident memory was %.1f MiB above that before", float64(grown)/(1<<20))
	if received != size || grown >= 32<<20 {
		t.Errorf("after %d bytes, the daemon had grown by %d", received, grown)
	}
}
