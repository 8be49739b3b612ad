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
	// Detail is set if the FileView asks for it.
	Detail *FileDetail `json:"detail,omitempty"`
}

// FileDetail is what takes further calls to learn of a file.
type FileDetail struct {
	// Path is absolute, and so is Resolved, which is where a symlink leads.
	Path     string `json:"path"`
	Resolved string `json:"resolved,omitempty"`
	// ResolvedType is empty if nothing is there.
	ResolvedType string `json:"resolved_type,omitempty"`
	Owner        string `json:"owner"`
	Group        string `json:"group"`
	// Labels are its extended attributes that begin with the FileView's LabelPrefix, less that.
	Labels map[string]string `json:"labels,omitempty"`
}

// FileView changes how calls about files behave. Its zero value is that of the default user's own commands.
type FileView struct {
	User string `json:"user,omitempty"`
	// Force has root do what the user may not, and give the user what it makes.
	Force bool `json:"force,omitempty"`
	// Tilde has a path that begins with ~ start from the user's home.
	Tilde bool `json:"tilde,omitempty"`
	// Detailed fills in FileInfo.Detail, describes a link itself, and has a watch report a new file's content as a write.
	Detailed    bool   `json:"detailed,omitempty"`
	LabelPrefix string `json:"label_prefix,omitempty"`
	// Labels are given to a file that is written.
	Labels map[string]string `json:"labels,omitempty"`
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
	// MaxLabelBytes bounds the names and values of one file's labels together, as ext4 does.
	MaxLabelBytes = 3000
)

// ValidatePath refuses what cannot be a path in a sandbox.
func ValidatePath(field, path string) error {
	if path == "" || strings.ContainsRune(path, 0) || len(path) > MaxPathBytes {
		return Invalid.At(field, "the path %.80q is not valid; give one of up to %d bytes, absolute or from where commands start", path, MaxPathBytes)
	}
	return nil
}
