package warden

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestTheConsoleKeepsItsEndAlone(t *testing.T) {
	for seed := range byte(20) {
		file, err := os.Create(filepath.Join(t.TempDir(), "console"))
		must(t, err)
		c, source := &console{file: file}, rand.NewChaCha8([32]byte{seed})
		var said []byte
		isKept := func() bool {
			kept, err := os.ReadFile(file.Name())
			return err == nil && bytes.Equal(kept, said[max(0, len(said)-ConsoleKept):])
		}
		for random := rand.New(source); len(said) < 10*ConsoleKept; {
			piece := make([]byte, random.IntN(1<<random.IntN(17)))
			_, _ = source.Read(piece)
			write(t, c, piece)
			said = append(said, piece...)
			if c.flush(); !isKept() || len(c.tail) > 2*ConsoleKept {
				t.Fatalf("seed %d: after %d bytes the file is wrong, or it holds too many: %d", seed, len(said), len(c.tail))
			}
		}
		if seed == 0 { // a warden that is killed has no chance to flush
			write(t, c, []byte("last words"))
			said = append(said, "last words"...)
			testenv.Eventually(t, "it has been written down unasked", isKept)
		}
		must(t, file.Close())
	}
}
