package workspace

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// carriedFile lists two digests for each file that was carried in: of its name and size, and of its name and content.
func carriedFile(dir string) string { return filepath.Join(dir, "carried") }

func nameDigest(name string, size int64) string {
	return digest(name, strings.NewReader(fmt.Sprint("size ", size)))
}

func digest(name string, content io.Reader) string {
	sum := sha256.New()
	sum.Write([]byte(name + "\x00"))
	if _, err := io.Copy(sum, content); err != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// carryIn adds the ignored files that the user asked for. No git runs here after that.
func (w *Workspace) carryIn(s checkout.Snapshot, used, room int64) error {
	if s.Carried == "" {
		return tooLarge(used, room)
	}
	f, err := os.Open(s.Carried)
	if err != nil {
		return err
	}
	defer f.Close()
	var digests []string
	for entries := tar.NewReader(f); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		used += max(header.Size, 1024)
		if slices.Contains(strings.Split(header.Name, "/"), ".git") || header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeSymlink {
			return sandbox.Errorf(sandbox.Invalid, "%.200q cannot be carried in", header.Name)
		} else if err := tooLarge(used, room); err != nil {
			return err
		}
		digests = append(digests, nameDigest(header.Name, header.Size+int64(len(header.Linkname))), digestEntry(header, entries))
	}
	if _, err := f.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return cmp.Or(archive.Unpack(f, Files(w.Dir)), writeFile(carriedFile(w.Dir), git.Join(digests, "\n")))
}

// DigestCarried writes a digest of each file in a snapshot's Carried.
func DigestCarried(sum hash.Hash, carried string) error {
	f, err := os.Open(carried)
	if err != nil {
		return err
	}
	defer f.Close()
	for entries := tar.NewReader(f); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		sum.Write([]byte(digestEntry(header, entries)))
	}
}

func digestEntry(header *tar.Header, content io.Reader) string {
	return digest(header.Name, io.MultiReader(content, strings.NewReader(header.Linkname)))
}

// AsCarried returns a test of whether a file of the workspace in dir is still as
// it was carried in, and so not worth keeping. Nothing may be writing there.
func AsCarried(dir string) (test func(name string) bool, done func()) {
	listing, _ := readIfThere(carriedFile(dir)) // without it, they are kept
	none := func(string) bool { return false }
	if listing == "" {
		return none, func() {}
	}
	root, err := os.OpenRoot(Files(dir))
	if err != nil {
		return none, func() {}
	}
	digests := make(map[string]bool)
	for line := range strings.FieldsSeq(listing) {
		digests[line] = true
	}
	return func(name string) bool {
		if info, err := root.Lstat(name); err != nil || !digests[nameDigest(name, info.Size())] { // so no more is read than was carried
			return false
		} else if target, err := root.Readlink(name); err == nil {
			return digests[digest(name, strings.NewReader(target))]
		}
		f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return false
		}
		defer f.Close()
		return digests[digest(name, f)]
	}, func() { root.Close() }
}
