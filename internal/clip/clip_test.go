package clip

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// The cases are the same on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestAgainstKeepingEverything(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := Buffer{Head: rapid.IntRange(0, 12).Draw(t, "head"), Tail: rapid.IntRange(0, 12).Draw(t, "tail")}
		all := ""
		for _, chunk := range rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 0, 40)).Draw(t, "chunks") {
			all += string(chunk)
			if n, err := b.Write(chunk); n != len(chunk) || err != nil {
				t.Fatalf("Write of %d bytes = %d, %v", len(chunk), n, err)
			}
			clear(chunk) // callers reuse their buffers
			want := all
			if len(all) > b.Head+b.Tail {
				want = all[:b.Head] + all[len(all)-b.Tail:]
			}
			if b.String() != want || b.Dropped() != int64(len(all)-len(want)) {
				t.Fatalf("kept %q and dropped %d of %q", b.String(), b.Dropped(), all)
			}
		}
	})
}

func TestMemoryIsBounded(t *testing.T) {
	for _, size := range []int{1, 999, 1000, 1001, 1 << 20} {
		b, chunk := Buffer{Head: 1000, Tail: 1000}, make([]byte, size)
		for range 10_000 {
			_, _ = b.Write(chunk) // it never fails
		}
		if held := cap(b.head) + cap(b.tail); held > 4*(b.Head+b.Tail) {
			t.Errorf("writes of %d bytes left %d held", size, held)
		}
	}
}
