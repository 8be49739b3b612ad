// Package lfs reads and writes Git LFS's pointers and its store of objects, so
// that neither a sandbox nor the daemon needs git-lfs.
package lfs

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// MaxPointer is the size that no pointer reaches.
const MaxPointer = 1024

// Pointer stands in git for a large file.
type Pointer struct {
	OID  string
	Size int64
}

// Parse reads a pointer. One that names an extension is taken as any other file.
func Parse(text string) (Pointer, bool) {
	if len(text) >= MaxPointer {
		return Pointer{}, false
	}
	words := strings.Fields(text)
	if len(words) != 6 {
		return Pointer{}, false
	}
	size, err := strconv.ParseUint(words[5], 10, 60)
	p := Pointer{strings.TrimPrefix(words[3], "sha256:"), int64(size)}
	return p, err == nil && len(p.OID) == 64 && strings.Trim(p.OID, "0123456789abcdef") == "" && slices.Equal(words, strings.Fields(p.String()))
}

func (p Pointer) String() string {
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", p.OID, p.Size)
}

// Name is where its object lies, from a git directory.
func (p Pointer) Name() string { return path.Join("lfs/objects", p.within()) }

func (p Pointer) within() string { return path.Join(p.OID[:2], p.OID[2:4], p.OID) }

// Of copies content to w, and returns its pointer.
func Of(content io.Reader, w io.Writer) (Pointer, error) {
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(hash, w), content)
	return Pointer{hex.EncodeToString(hash.Sum(nil)), size}, err
}

// Store is a directory of objects, such as .git/lfs.
type Store string

// Path is where an object would be.
func (s Store) Path(p Pointer) string { return filepath.Join(string(s), "objects", p.within()) }

// Has reports whether an object is there.
func (s Store) Has(p Pointer) bool {
	info, err := os.Stat(s.Path(p))
	return err == nil && info.Mode().IsRegular() && info.Size() == p.Size
}

// Put stores content under its own hash, durably.
func (s Store) Put(content io.Reader) (Pointer, error) {
	if err := os.MkdirAll(filepath.Join(string(s), "tmp"), 0o755); err != nil {
		return Pointer{}, err
	}
	f, err := os.OpenFile(filepath.Join(string(s), "tmp", rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return Pointer{}, err
	}
	defer os.Remove(f.Name()) //nolint:errcheck // It is gone unless something failed.
	p, err := Of(content, f)
	if err == nil && s.Has(p) {
		return p, f.Close()
	} else if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return p, err
	}
	if err := os.MkdirAll(filepath.Dir(s.Path(p)), 0o755); err != nil {
		return p, err
	}
	return p, os.Rename(f.Name(), s.Path(p))
}

// Find returns the path of an object in the first store that has it, or "".
func Find(p Pointer, stores ...Store) string {
	for _, s := range stores {
		if s.Has(p) {
			return s.Path(p)
		}
	}
	return ""
}

// PutFile is Put for a file.
func (s Store) PutFile(name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = s.Put(f)
	return err
}

// List returns the ids of its objects.
func (s Store) List() []string {
	names, _ := fs.Glob(os.DirFS(string(s)), "objects/??/??/*") // the pattern is well formed
	for i, name := range names {
		names[i] = path.Base(name)
	}
	return names
}
