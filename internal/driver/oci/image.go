package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// An image of a sandbox's memory is gVisor's checkpoint, with these beside it.
const (
	imageAbout = "about.json"
	// imageAgent is the program that the agent was running, which an upgrade must not change under it.
	imageAgent   = "agent"
	imageVersion = 1
)

// image says what a checkpoint needs in order to be restored.
type image struct {
	Version int `json:"version"`
	// Runtime identifies the runsc that wrote it. No other can read it.
	Runtime string `json:"runtime"`
	// Beneath are the read-only files that it had open or mapped. It holds only their names.
	Beneath []openFile   `json:"beneath"`
	Closed  []closedFile `json:"closed,omitempty"`
}

type openFile struct {
	Path     []byte `json:"path"` // as seen from inside; it may not be UTF-8
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"`
}

// Redial implements driver.Freezer.
func (s *sentry) Redial() (io.ReadWriteCloser, error) { return s.Ring(link.ForResume) }

// ImageSize implements driver.Freezer. An image holds the writable layer too.
func (s *sentry) ImageSize(ctx context.Context) (int64, error) {
	memory, err := s.MemoryUsed()
	layer, layerErr := s.DiskUsed(ctx, s.dir)
	return memory + layer, errors.Join(err, layerErr)
}

// SaveMemory implements driver.Freezer.
func (s *sentry) SaveMemory(ctx context.Context, dir string) (err error) {
	about := image{Version: imageVersion}
	if about.Runtime, err = identify(fmt.Sprintf("/proc/%d/exe", s.PID)); err != nil {
		return err
	} else if err := mkdirExact(dir, 0o755); err != nil {
		return err
	}
	var beside errgroup.Group
	beside.Go(func() error {
		agent, err := os.ReadFile(s.inJail(agentOutside))
		return cmp.Or(err, os.WriteFile(filepath.Join(dir, imageAgent), agent, 0o755))
	})
	if err := cmp.Or(s.checkpoint(ctx, dir), beside.Wait()); err != nil {
		return err
	} else if err := s.noteOpenFiles(&about); err != nil { // a checkpoint closes those that were only cached
		return err
	}
	data, _ := json.Marshal(about) // it is plain data
	return os.WriteFile(filepath.Join(dir, imageAbout), data, 0o644)
}

func (s *sentry) noteOpenFiles(about *image) error {
	seen := make(map[string]bool)
	return s.eachDescriptor(s.kernel(), func(_, descriptor string) {
		name, _ := os.Readlink(descriptor)
		inside := []byte(strings.TrimSuffix(strings.TrimPrefix(name, "/root"), " (deleted)")) // the gofer serves the root from there
		var st, access unix.Stat_t
		var disk unix.Statfs_t
		switch {
		case unix.Stat(descriptor, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG || unix.Statfs(descriptor, &disk) != nil:
		case disk.Flags&unix.ST_RDONLY != 0 && !seen[name]:
			seen[name], about.Beneath = true, append(about.Beneath, openFile{inside, st.Size, st.Mtim.Nano()})
		case disk.Flags&unix.ST_RDONLY == 0 && unix.Lstat(descriptor, &access) == nil && access.Mode&0o600&^st.Mode != 0: // the link's mode is the descriptor's
			about.Closed = append(about.Closed, closedFile{inside, access.Mode & 0o600 &^ st.Mode})
		}
	})
}

// CanRestore implements driver.Restorer.
func (g *GVisor) CanRestore(dir string, root template.Root) error {
	about, err := fstree.ReadJSON[image](filepath.Join(dir, imageAbout))
	if err != nil || about.Version != imageVersion {
		return errors.New("this version of Paddock cannot read the image of its memory")
	}
	if runtime, err := identify(g.Runsc); err != nil || runtime != about.Runtime {
		return errors.New("gVisor has been replaced by another version")
	}
	for _, f := range about.Beneath {
		source := root.SourceOf(string(f.Path))
		if info, err := os.Stat(source); source != "" && (err != nil || info.Size() != f.Size || info.ModTime().UnixNano() != f.Modified) {
			return fmt.Errorf("the host's file %.200q, which they had open, has changed", f.Path)
		}
	}
	return nil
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

// identify names a program by its content, since a runsc that was built as a module knows no version.
func identify(program string) (string, error) {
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

// restoreFrom has the launch restore an image, with the agent that is in it, and returns runsc's command.
func (l *launch) restoreFrom(dir string) []string {
	const staged = jail.Stage + "/image"
	l.stage(dir, staged, fs.ModeDir, false)
	l.plan.Binds[slices.IndexFunc(l.plan.Binds, func(b jail.Bind) bool { return b.Target == agentOutside })].Source = filepath.Join(dir, imageAgent)
	// The manager compares what matters. The rest of the bundle may differ after an upgrade.
	return []string{"--restore-spec-validation=ignore", "restore", "--image-path", staged}
}
