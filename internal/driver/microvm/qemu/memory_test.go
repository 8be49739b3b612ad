package qemu

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// This process stands in for QEMU. No other mapping of its has this size.
const (
	self Process = "/proc/self"
	size         = (4*batch + 37) * pageSize
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func fileOf(t *testing.T, content []byte) *os.File {
	f, err := os.Create(filepath.Join(t.TempDir(), "memory"))
	must(t, err)
	t.Cleanup(func() { f.Close() })
	_, err = f.Write(content)
	must(t, err)
	return f
}

// guestMemory maps a file as QEMU does.
func guestMemory(t *testing.T) []byte {
	if os.Getpagesize() != pageSize {
		t.Skip("skipped: this host's pages have another size")
	}
	memory, err := unix.Mmap(int(fileOf(t, bytes.Repeat([]byte("b"), size)).Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
	must(t, err)
	t.Cleanup(func() { must(t, unix.Munmap(memory)) })
	return memory
}

func TestSaveChangesWritesTheChangedPagesAlone(t *testing.T) {
	for seed := range uint64(12) {
		t.Run("", func(t *testing.T) {
			// The copy differs from the mapped file, so it shows a page that was written needlessly.
			random, memory, want := rand.New(rand.NewPCG(seed, 0)), guestMemory(t), bytes.Repeat([]byte("c"), size)
			to := fileOf(t, want)
			for range seed {
				first := []int{0, random.IntN(size / pageSize), size/pageSize - 1}[random.IntN(3)] * pageSize
				last := min(size, first+pageSize*[]int{1, 1 + random.IntN(9), batch, batch + 1, 2*batch + 3}[random.IntN(5)])
				copy(memory[first:], bytes.Repeat([]byte{byte(random.IntN(3))}, last-first))
				copy(want[first:], memory[first:last])
			}
			if bytes.IndexByte(memory, 'c') >= 0 { // reading a page does not change it
				t.Fatal("the memory has the copy's content")
			}
			must(t, self.SaveChanges(t.Context(), to, size))
			if got, err := os.ReadFile(to.Name()); err != nil || !bytes.Equal(got, want) {
				t.Errorf("seed %d: the copy differs (%v)", seed, err)
			}
		})
	}
}

func TestSaveChangesLeavesHolesForZeros(t *testing.T) {
	memory, to := guestMemory(t), fileOf(t, nil)
	must(t, to.Truncate(size))
	if err := unix.Fallocate(int(to.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, pageSize); err != nil {
		t.Skipf("skipped: this file system makes no holes: %v", err)
	}
	clear(memory)
	var st unix.Stat_t
	if must(t, self.SaveChanges(t.Context(), to, size), unix.Fstat(int(to.Fd()), &st)); st.Size != size || st.Blocks*512 > size/2 {
		t.Errorf("%d bytes take %d", st.Size, st.Blocks*512)
	}
}

func TestSaveChangesFails(t *testing.T) {
	memory, to := guestMemory(t), fileOf(t, nil)
	memory[0]++
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := self.SaveChanges(ended, to, size); !errors.Is(err, context.Canceled) {
		t.Errorf("after its time: %v", err)
	}
	if err := self.SaveChanges(t.Context(), to, size+pageSize); err == nil {
		t.Error("it saved a mapping that is not there")
	}
	must(t, to.Close())
	if err := self.SaveChanges(t.Context(), to, size); !errors.Is(err, os.ErrClosed) {
		t.Errorf("with no way to write: %v", err)
	}
}
