package image

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const digestPrefix = "sha256:"

func hashOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

func digestOf(data []byte) string { return digestPrefix + hashOf(string(data)) }

func isDigest(text string) bool {
	digits, ok := strings.CutPrefix(text, digestPrefix)
	return ok && len(digits) == 2*sha256.Size && strings.Trim(digits, "0123456789abcdef") == ""
}

// fileOf returns the name under which a digest is stored. For any other text it is a name that no file has.
func fileOf(digest string) string {
	if !isDigest(digest) {
		return "none"
	}
	return digest[len(digestPrefix):]
}

func short(digest string) string { return fmt.Sprintf("%.12s", fileOf(digest)) }

func (s *Store) path(name string) string { return filepath.Join(s.dir, name) }

// readDir returns what a directory has, by path from the store's.
func (s *Store) readDir(parts ...string) ([]string, error) {
	dir := filepath.Join(parts...)
	entries, err := os.ReadDir(s.path(dir))
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = filepath.Join(dir, e.Name())
	}
	return names, err
}

// list takes a directory that cannot be read for an empty one.
func (s *Store) list(parts ...string) []string {
	names, _ := s.readDir(parts...)
	return names
}

// temp returns a host path at which there is nothing yet.
func (s *Store) temp() string { return filepath.Join(s.dir, tmpDir, rand.Text()) }

func create(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

// write replaces a file whole or not at all. Unless it is durable, a power failure may leave it empty.
func (s *Store) write(path string, data []byte, durable bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o711); err != nil {
		return err
	}
	f, err := create(s.temp())
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil && durable {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}

func writeRecord[T nameRecord | artifactRecord | stepRecord](s *Store, path string, record T, durable bool) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return s.write(path, data, durable)
}

// mark makes an empty file, or gives it the time of now.
func mark(path string) error {
	if touch(path) == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o711); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o600)
}

func touch(path string) error { return os.Chtimes(path, time.Time{}, time.Now()) }

// usedAt returns the zero time if there is no such file.
func usedAt(path string) time.Time {
	info, err := os.Lstat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
