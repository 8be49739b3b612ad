package jailed

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/template"
)

// HeldFile is a read-only file that was open when memory was saved. It is part of a stored format.
type HeldFile struct {
	Path     []byte `json:"path"` // as seen from inside; it may not be UTF-8
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"`
}

// CheckHeld says which of the files has changed on the host, in the words that driver.Restorer asks for.
func CheckHeld(files []HeldFile, root template.Root) error {
	for _, f := range files {
		source := root.SourceOf(string(f.Path))
		if info, err := os.Stat(source); source != "" && (err != nil || info.Size() != f.Size || info.ModTime().UnixNano() != f.Modified) {
			return fmt.Errorf("the host's file %.200q, which they had open, has changed", f.Path)
		}
	}
	return nil
}

// KeepProgram copies a program from the jail to the host's file to, so that an upgrade cannot change it under an image.
func (i Instance) KeepProgram(name, to string) error {
	program, err := os.ReadFile(i.InJail(name))
	return cmp.Or(err, os.WriteFile(to, program, 0o755))
}

// fileState is what changes whenever a file does.
type fileState struct {
	device, inode uint64
	changed       unix.Timespec
}

var identified = struct {
	sync.Mutex
	sums map[fileState]string
}{sums: make(map[fileState]string)}

// Identify names a program by its content, since a runsc that was built as a module knows no version.
func Identify(program string) (string, error) {
	f, err := os.Open(program)
	if err != nil {
		return "", err
	}
	defer f.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &st); err != nil {
		return "", err
	}
	identified.Lock()
	defer identified.Unlock()
	state := fileState{st.Dev, st.Ino, st.Ctim}
	if identified.sums[state] == "" {
		sum := crc32.New(crc32.MakeTable(crc32.Castagnoli)) // nobody hostile chooses it
		if _, err := io.Copy(sum, f); err != nil {
			return "", err
		}
		identified.sums[state] = fmt.Sprintf("%d-%08x", st.Size, sum.Sum32())
	}
	return identified.sums[state], nil
}
