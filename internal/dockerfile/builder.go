// Package dockerfile builds images: from a Dockerfile, or one step at a time. Each command runs in a sandbox that
// the caller provides, files are copied with none, and every step is cached for the project.
//
// A Dockerfile, its context, the images that it names and what its commands leave behind are all hostile.
package dockerfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"sync"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/image/erofs"
	"github.com/paddock-sandbox/paddock/internal/image/tree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Builder makes images for one project. It is safe for concurrent use, and takes one uncached step at a time.
type Builder struct {
	Lease  *image.Lease
	Remote image.Remote
	// Web is for ADD with a URL. It obeys the sandbox's egress rules.
	Web *http.Client
	// Sandbox runs a job. An exit status other than 0 is an error.
	Sandbox func(context.Context, Job) error
	// Scratch is a private host directory.
	Scratch string
	// Salt is part of the cache key of every command and download, and Realm of every cache mount's.
	// Builders of one Realm that come to the same step together take it once.
	Salt, Realm string
	// Fresh passes over the step cache.
	Fresh bool
	// Notice, if set, is told of what is accepted but has no effect here.
	Notice func(string)

	ran atomic.Bool
	// taken has the keys of the steps that it has taken itself, and noticed what it has said.
	taken, noticed sync.Map

	// mu is held for the whole of a step, and guards the rest.
	mu       sync.Mutex
	trees    []merged
	disk     *erofs.Writer
	diskPath string
}

// Job is one command in a new sandbox.
type Job struct {
	// Disk is an EROFS image of the stage so far, with Dir and every mount point in it.
	Disk  string
	Facts tree.Facts
	Argv  []string
	Env   map[string]string
	// Dir is absolute. User is written as an image's is.
	Dir, User string
	// Mounts come from beneath Scratch or from the store, parents first. Inside, all of them belongs to User.
	Mounts []sandbox.Mount
	// Omit are further paths whose changes are dropped.
	Omit      []string
	NoNetwork bool
	// Stdout is nil if the output is only to be reported as progress, as standard error always is.
	Stdout io.Writer
	// Changes, if set, takes the sandbox's export, in the format of package layer, once the command has succeeded.
	Changes func(io.Reader) error
}

// Build names a Dockerfile and what it is built with.
type Build struct {
	Files *buildfiles.Files
	// Dockerfile and Context are paths from the top of Files.
	Dockerfile string
	// Inline, if set, is the text in place of the file's.
	Inline          []byte
	Context, Target string
	Args            map[string]string
}

// Source is a file, or a directory with all that it holds, and where it goes.
type Source struct {
	Files *buildfiles.Files
	From  string
	// Data is the content of a file, if Files is nil.
	Data []byte
	// To is the absolute name that it gets.
	To string
	// Mode, unless 0, is for all of it.
	Mode fs.FileMode
	// Owner is written as for COPY --chown. The default is root.
	Owner string
	// Scripts gives the scripts among Files LF line endings and no byte order mark, without which they would not run.
	Scripts bool
}

// Command is a step that no Dockerfile describes.
type Command struct {
	// Title names it in progress and in errors.
	Title string
	Argv  []string
	// Env is laid over the image's. Dir and User are the image's unless they are set.
	Env       map[string]string
	Dir, User string
	// With are there for this command alone, which may change them.
	With []Source
}

// Ran reports whether any step was not in the cache.
func (b *Builder) Ran() bool { return b.ran.Load() }

// Close frees what the builder has in memory and in Scratch.
func (b *Builder) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.trees = nil
	return b.dropDisk()
}

func (b *Builder) dropDisk() (err error) {
	if b.disk != nil {
		err, b.disk = errors.Join(b.disk.Close(), os.Remove(b.diskPath)), nil
	}
	return err
}

func (b *Builder) notice(format string, args ...any) {
	text := sandbox.Plain(fmt.Sprintf(format, args...))
	if _, said := b.noticed.LoadOrStore(text, true); !said && b.Notice != nil {
		b.Notice(text)
	}
}

// inScratch calls do with a new directory, which it then removes.
func (b *Builder) inScratch(do func(dir string) error) error {
	dir, err := os.MkdirTemp(b.Scratch, "step-")
	if err != nil {
		return err
	}
	err = do(dir)
	if failed := fstree.Remove(dir); err == nil {
		return failed
	}
	return err
}
