package drivertest

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"strings"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func exactBytes(r *rig) {
	input := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(input) // it never fails
	t := r.empty().open(`tee copy; head -c 1000000 copy >&2`)
	go func() {
		if _, err := t.Write(input); err == nil {
			_ = t.CloseInput() // a failure shows as missing output
		}
	}()
	got := make(map[client.StreamID][]byte)
	for {
		event, err := t.Next()
		if r.must(err); event.Exit != nil {
			break
		}
		got[event.Stream] = append(got[event.Stream], event.Data...)
	}
	equal(r, "stdout is the input", bytes.Equal(got[client.Stdout], input), true)
	equal(r, "stderr is its start", bytes.Equal(got[client.Stderr], input[:1000000]), true)
}

// count reads a stream to its exit.
func (t *talk) count() (received, dropped int64) {
	t.r.Helper()
	for {
		event, err := t.Next()
		if t.r.must(err); event.Exit != nil {
			equal(t.r, "exit", *event.Exit, client.Exit{})
			return received, dropped
		}
		received, dropped = received+int64(len(event.Data)), dropped+event.DroppedBytes
	}
}

func stalledReader(r *rig) {
	const size = 64 << 20
	b := r.empty()
	owner := b.open("head -c 64M /dev/zero; touch finished")
	id := b.detach("read; head -c 64M /dev/zero")
	visitor, eager := b.attach(id), b.attach(id)

	eager.say("go\n")
	received, dropped := eager.count()
	equal(r, "bytes for the reader that keeps up", received+dropped, size)
	equal(r, "the command whose owner is stalled has been held back", b.try("test -e finished").ExitCode, 1)

	received, dropped = visitor.count()
	equal(r, "bytes for the stalled visitor", received+dropped, size)
	equal(r, "it is told of a gap", dropped > 0, true)
	received, _ = owner.count()
	equal(r, "bytes for the stalled owner", received, size)
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The daemon is in this process, so its heap is ours.
func unboundedOutput(r *rig) {
	testenv.Bulk(r)
	const size, allowance = 512 << 20, 32 << 20
	b, other := r.empty(), r.empty()
	residentBefore, before := b.residentOnHost(), liveHeap()
	t := b.open("head -c 512M /dev/zero")
	var received, peak int64
	for checked := int64(0); ; {
		event, err := t.Next()
		if r.must(err); event.Exit != nil {
			break
		}
		if received += int64(len(event.Data)); received-checked > size/8 {
			equal(r, "another sandbox meanwhile", other.sh("echo works"), "works")
			checked, peak = received, max(peak, liveHeap()-before)
		}
	}
	equal(r, "bytes", received, size)
	b.attach(b.detach("head -c 512M /dev/zero")).count()
	if grown := b.residentOnHost() - residentBefore; peak > allowance || grown > 4*allowance {
		r.Errorf("the daemon's heap grew by %d bytes, and the sandbox by %d", peak, grown)
	}
}

func truncation(r *rig) {
	got := r.empty().try("echo first; head -c 20000000 /dev/zero | tr '\\0' x; echo last; echo short >&2; exit 6")
	equal(r, "exit", got.Exit, client.Exit{ExitCode: 6})
	equal(r, "truncated", got.Truncated, true)
	equal(r, "what is kept", got.Stdout == "first\n"+strings.Repeat("x", client.MaxOutputBytes-11)+"last\n", true)
	equal(r, "dropped", got.StdoutDroppedBytes, 20000000+11-client.MaxOutputBytes)
	equal(r, "stderr", got.Stderr, "short\n")
	equal(r, "dropped of stderr", got.StderrDroppedBytes, 0)
}

func closedOutput(r *rig) {
	b := r.empty()
	t := b.open("exec yes")
	t.expect("y\n")
	r.must(r.api.CloseStream(r.ctx, b.ID, t.Process.ID, client.Stdout))
	equal(r, "exit", t.wait(), client.Exit{ExitCode: 141})
}
