package disk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/image/erofs"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

const (
	otherDir   = "PADDOCK_TEST_SYSTEMS"
	otherLimit = "PADDOCK_TEST_SYSTEMS_LIMIT"
)

func TestMain(m *testing.M) {
	dir := os.Getenv(otherDir)
	if dir == "" {
		os.Exit(m.Run())
	}
	if os.Getenv(otherLimit) != "" {
		_ = unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 100_000, Max: 100_000}) // the test notices
	}
	h := hostIn(nil, dir)
	h.batch = 4 * erofs.BlockSize
	system, err := h.Get(context.Background(), h.mounts, nil, fmt.Sprint("process ", os.Getpid()))
	fmt.Print(system.ID, err)
}

// other is a Get in another process.
func (h *host) other(env ...string) *exec.Cmd {
	cmd := exec.CommandContext(h.Context(), "/proc/self/exe")
	cmd.Env = append(append(os.Environ(), otherDir+"="+filepath.Dir(h.usr)), env...)
	return cmd
}

// checkCopiedOnce checks that a Get now gives the host, which has the files of a fill.
func (h *host) checkCopiedOnce(files int64) System {
	h.Helper()
	system := h.get()
	h.check(system)
	if size := stat(h, system.Data).Size(); len(h.files(dataSuffix)) != 1 || size != (1+2*files)*erofs.BlockSize {
		h.Fatalf("the data has %d bytes, among %q", size, h.files(""))
	}
	return system
}

func TestManyShareADirectory(t *testing.T) {
	h := newHost(t)
	h.fill(40)
	var group errgroup.Group
	answers := make([]string, 8)
	for i := range answers {
		group.Go(func() error {
			if i%2 == 0 {
				out, err := h.other().Output()
				answers[i] = string(out)
				return err
			}
			system, err := h.Get(t.Context(), h.mounts, nil, "")
			answers[i] = fmt.Sprint(system.ID, err)
			return h.Collect(func(string) bool { return false })
		})
	}
	must(t, group.Wait())
	if want := fmt.Sprint(h.checkCopiedOnce(40).ID, nil); !slices.Equal(slices.Compact(answers), []string{want}) {
		t.Errorf("they got %q, want %s", answers, want)
	}
}

func TestAKilledBuildGoesOn(t *testing.T) {
	h := newHost(t)
	h.fill(300)
	for _, progress := range []int64{0, 1000, 10_000} {
		other := h.other()
		must(t, other.Start())
		testenv.Eventually(t, "the index grows", func() bool {
			index := h.files(indexSuffix)
			return len(index) > 0 && stat(t, index[0]).Size() >= progress
		})
		must(t, other.Process.Kill())
		_ = other.Wait()
		must(t, h.Collect(func(string) bool { return false }))
	}
	h.checkCopiedOnce(300)
}

func TestAFailedWriteLosesOnlyItsBatch(t *testing.T) {
	h := newHost(t)
	h.fill(40)
	if out, _ := h.other(otherLimit + "=1").Output(); !strings.Contains(string(out), unix.EFBIG.Error()) {
		t.Fatalf("it says %q", out)
	}
	if size := stat(t, h.files(dataSuffix)[0]).Size(); size != 21*erofs.BlockSize {
		t.Errorf("it left %d bytes, want five batches", size)
	}
	h.checkCopiedOnce(40)
}

func TestWhatACrashLeftIsDropped(t *testing.T) {
	h := newHost(t)
	h.fill(3)
	for _, name := range []string{h.get().Data, h.files(indexSuffix)[0], h.path(unfinished)} {
		f, err := openReadable(name, os.O_APPEND)
		must(t, err)
		_, err = f.WriteString(strings.Repeat("torn", 20_000))
		must(t, errors.Join(err, f.Close()))
	}
	h.write("hole", "")
	must(t, os.Truncate(h.at("hole"), 2*erofs.BlockSize))
	h.checkCopiedOnce(4)
	h.checkCopiedOnce(4)
}

func TestDamageIsNotBuiltOn(t *testing.T) {
	for _, suffix := range []string{indexSuffix, dataSuffix} {
		for _, damage := range []func(string) error{os.Remove, func(name string) error { return os.Truncate(name, 200) }} {
			h := newHost(t)
			h.fill(5)
			first := h.get()
			must(t, damage(h.files(suffix)[0]))
			second := h.get()
			if h.check(second); second.Data == first.Data {
				t.Errorf("a damaged %s was used again", suffix)
			}
			h.gets = 0
			h.check(h.get())
		}
	}
}

func TestSpaceIsCheckedFirst(t *testing.T) {
	h := newHost(t)
	h.fill(3)
	h.free = func(string) (int64, error) { return 5 << 20, nil }
	_, err := h.Get(t.Context(), h.mounts, nil, "")
	if sandbox.CodeOf(err) != sandbox.NoSpace || !strings.Contains(err.Error(), "5 MiB are free") || len(h.files(dataSuffix)) > 0 {
		t.Errorf("it says %v, and leaves %q", err, h.files(""))
	}
}

func TestAContextEndsABuildAndAWait(t *testing.T) {
	h := newHost(t)
	h.fill(3)
	ctx, cancel := context.WithCancel(t.Context())
	var waiting error
	h.walked = func() {
		cancel()
		_, waiting = h.Get(ctx, h.mounts, nil, "")
	}
	if _, err := h.Get(ctx, h.mounts, nil, ""); !errors.Is(err, context.Canceled) || !errors.Is(waiting, context.Canceled) {
		t.Errorf("the build says %v, and the wait %v", err, waiting)
	}
	h.walked = nil
	h.checkCopiedOnce(3)
}

func TestTheHostMayChangeDuringABuild(t *testing.T) {
	h := newHost(t)
	h.fill(20)
	for _, name := range []string{"gone", "grown", "swapped"} {
		h.write(name, name)
	}
	h.write("../outside", "secret!")
	h.walked = func() {
		h.walked = nil
		h.write("grown", strings.Repeat("g", 10_000))
		must(t, errors.Join(os.Remove(h.at("gone")), os.Remove(h.at("swapped")), os.Symlink("../outside", h.at("swapped"))))
	}
	system := h.get()
	if h.check(system); h.holds(system, "secret") {
		t.Error("a link was followed")
	}
}

func TestAFileThatNeverRestsIsLeftOut(t *testing.T) {
	h := newHost(t)
	h.write("still", "still")
	log := ""
	h.walked = func() { log += "line\n"; h.write("log", log) }
	h.walked()
	h.checkNames(h.get(), "/usr /usr/still")
}

func TestATornIndexGivesItsWholeRecords(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		var index []byte
		var records []record
		var ends []int
		for i, size := range rapid.SliceOfN(rapid.Int64Range(1, 1<<32), 1, 10).Draw(r, "sizes") {
			records = append(records, record{identity{1, uint64(i), size, -1, 2}, place{rapid.String().Draw(r, "source"), rapid.String().Draw(r, "target")}})
			index = records[i].appendTo(index)
			ends = append(ends, len(index))
		}
		at := rapid.IntRange(0, len(index)).Draw(r, "tear")
		if at < len(index) && rapid.Bool().Draw(r, "garbled") {
			index[at] ^= 0x55
		} else {
			index = index[:at]
		}
		var got []record
		_, err := readIndex(bytes.NewReader(index), func(r record, _ int64) { got = append(got, r) })
		if whole, _ := slices.BinarySearch(ends, at+1); err != nil || !slices.Equal(got, records[:whole]) {
			r.Fatalf("it read %v, %v; want %v", got, err, records[:whole])
		}
	})
}

func FuzzIndex(f *testing.F) {
	f.Add(record{identity{size: 1}, place{"/a", "/b"}}.appendTo(nil))
	f.Fuzz(func(t *testing.T, index []byte) {
		var again []byte
		end, err := readIndex(bytes.NewReader(index), func(r record, _ int64) { again = r.appendTo(again) })
		if err != nil || !bytes.Equal(again, index[:end.index]) || end.data > maxData {
			t.Fatalf("it read %v, %v", end, err)
		}
	})
}
