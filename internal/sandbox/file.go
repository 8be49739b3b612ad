package sandbox

import (
	"strings"
	"time"
)

// FileInfo describes a file in a sandbox.
type FileInfo struct {
	Name       string    `json:"name"`
	Type       string    `json:"type"` // file, directory, symlink or other
	Size       int64     `json:"size"`
	Mode       uint32    `json:"mode"`
	ModifiedAt time.Time `json:"modified_at"`
	// Target is what a symlink holds.
	Target string `json:"target,omitempty"`
}

// FileChange is one thing that happened under a watched directory.
type FileChange struct {
	// Type is create, write, remove, rename, chmod, or overflow if changes were missed.
	Type string `json:"type"`
	// Path starts from the directory.
	Path string `json:"path"`
}

// Bounds on calls about files.
const (
	MaxPathBytes = 4096
	// MaxListing is how many entries a page of a directory holds.
	MaxListing = 10_000
)

// ValidatePath refuses what cannot be a path in a sandbox.
func ValidatePath(field, path string) error {
	if path == "" || strings.ContainsRune(path, 0) || len(path) > MaxPathBytes {
		return Invalid.At(field, "the path %.80q is not valid; give one of up to %d bytes, absolute or from where commands start", path, MaxPathBytes)
	}
	return nil
}
