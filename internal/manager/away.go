package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// A driver.Keeper has a sandbox's workspace and home on storage of its own, and the host's directories are only where
// they are made ready and taken back. They are sent once, in the create. From then until the sandbox's directory has been
// moved among the ended ones, the Keeper's copy is the true one, whatever lies on the host. Only then is that discarded.

const awayVersion = 1

// away says that a sandbox's files have been sent, and all that it takes to reach them even if its record is lost.
type away struct {
	Version  int             `json:"version"`
	Boundary string          `json:"boundary"`
	Project  string          `json:"project"`
	Limits   sandbox.Limits  `json:"limits"`
	Host     sandbox.HostUse `json:"host,omitzero"`
	Trusted  bool            `json:"trusted,omitempty"`
	// Prepared is when they were made, if those of a prepared template are among them.
	Prepared link.Period `json:"prepared,omitzero"`
}

func awayFile(dir string) string { return filepath.Join(dir, "away.json") }

func readAway(dir string) (away, error) {
	a, err := fstree.ReadJSON[away](awayFile(dir))
	if err == nil && a.Version > awayVersion {
		err = fmt.Errorf("%s is in format %d, and this Paddock knows only %d; upgrade it", awayFile(dir), a.Version, awayVersion)
	}
	return a, err
}

func (b *box) isAway() bool { return b.driver.Traits().Remote }

// hasWorkspace is false for a service whose image was given none.
func hasWorkspace(r store.Record) bool { return r.Boot == nil || r.Boot.Workspace != "" }

// hasHome is false if an image has its workspace in the home's place.
func hasHome(r store.Record) bool { return r.Workspace != template.Home }

// checkRemote refuses what takes a directory of the daemon's host.
func checkRemote(d driver.Driver, req sandbox.Request) error {
	const cannot = "the %s boundary runs on other machines, so it cannot mount "
	switch name := d.Traits().Name; {
	case !d.Traits().Remote:
	case req.Code == sandbox.PlaceMount:
		return sandbox.Unsupported.At("code", cannot+"your code; use --code clone, or choose another boundary", name)
	case len(req.Mounts) > 0:
		return sandbox.Unsupported.At("mounts", cannot+"%s; put that in an image, copy it in with paddock cp, or choose another boundary", name, req.Mounts[0].Source)
	case len(req.Volumes) > 0:
		return sandbox.Unsupported.At("volumes", cannot+"volume %s, which lies on the daemon's disk; copy its files in with paddock cp, or choose another boundary", name, req.Volumes[0].Name)
	}
	return nil
}

// sendFiles hands a Keeper's new instance the files that are ready on the host, and frees those. It returns when the workspace's were made.
func (m *Manager) sendFiles(ctx context.Context, b *box, r *store.Record, l *live) (made link.Period, err error) {
	if !b.isAway() {
		return made, nil
	}
	if err = rollback.Checkpoint(ctx, "send the files"); err == nil && hasWorkspace(*r) {
		made, err = l.putTree(ctx, workspace.Files(b.dir), r.Workspace)
	}
	if err == nil && hasHome(*r) {
		_, err = l.putTree(ctx, homeDir(b.dir), template.Home)
	}
	if err != nil {
		return made, l.explainHeld(err)
	}
	a := away{Version: awayVersion, Boundary: r.Boundary, Project: b.project, Limits: b.limits, Host: b.hostUse().Or(r.Inherited), Trusted: r.Trusted}
	if r.PreparedTemplate != "" {
		a.Prepared = made
	}
	if err := rollback.Checkpoint(ctx, "record the files as sent"); err != nil {
		return made, err
	} else if err := fstree.WriteJSON(awayFile(b.dir), a); err != nil {
		return made, err
	}
	return made, cmp.Or(m.discard(workspace.Files(b.dir)), m.discard(homeDir(b.dir)), os.Mkdir(workspace.Files(b.dir), 0o755))
}

// putTree copies a directory of the host's into one inside. If it is missing or empty, nothing is asked of the sandbox.
func (l *live) putTree(ctx context.Context, from, to string) (link.Period, error) {
	if entries, err := os.ReadDir(from); errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0 {
		return link.Period{}, nil
	}
	archive, packing := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := layer.PackTree(ctx, packing, from, link.Selection{})
		packing.CloseWithError(err)
		packed <- err
	}()
	made, err := l.conn.PutTree(ctx, to, archive)
	archive.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return made, packErr
	} else if sandbox.CodeOf(err) == sandbox.NoSpace { // the daemon's disk is not the one that is full
		return made, sandbox.Errorf(sandbox.Exhausted, "the files for %s do not fit on the sandbox's volume (%v); give it more with --disk", to, err)
	} else if err != nil {
		return made, fmt.Errorf("send the files for %s: %w", to, err)
	}
	return made, nil
}

// fetching says which of a sandbox's files are wanted on the host.
type fetching struct {
	// from is a directory inside, and to one on the host, which it replaces.
	from, to string
	pick     link.Selection
	// unchanged is as in layer.Unpacking.
	unchanged func(name string)
}

// fetchTree brings up to twice a sandbox's disk, and leaves the reserve free. After a failure nothing is left at f.to.
func (m *Manager) fetchTree(ctx context.Context, b *box, l *live, f fetching) (u layer.Unpacked, _ error) {
	if err := cmp.Or(rollback.Checkpoint(ctx, "fetch the files"), fstree.Remove(f.to)); err != nil {
		return u, err
	}
	free, err := freeSpace(m.Dir)
	if err != nil {
		return u, err
	}
	limit := 2 * b.limits.Disk
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	archive, receiving := io.Pipe()
	received := make(chan struct{})
	go func() {
		defer close(received)
		receiving.CloseWithError(l.conn.GetTree(ctx, f.from, f.pick, receiving, 2*limit)) // a small file's headers are longer than its charge
	}()
	// Others are using the disk too, so the room that it had at first is not enough to go by.
	u, err = layer.UnpackTree(&sparingReader{archive, sparing{dir: m.Dir, least: reserve}}, f.to, layer.Unpacking{Room: min(limit, free-reserve), Unchanged: f.unchanged})
	cancel()
	archive.Close()
	<-received
	switch tooLarge := errors.Is(err, link.ErrTreeTooLarge); {
	case err == nil:
		return u, nil
	case tooLarge && free-reserve < limit:
		err = syscall.ENOSPC
	case tooLarge:
		err = sandbox.Errorf(sandbox.Exhausted, "they take more than %s, which is twice the sandbox's disk; delete some", sandbox.FormatSize(limit))
	}
	return u, errors.Join(fmt.Errorf("fetch the files of %s: %w", f.from, err), fstree.Remove(f.to))
}

// discardStore deletes what a Keeper has of the sandbox whose directory is dir. No instance may be using it.
func discardStore(ctx context.Context, d driver.Driver, dir string) error {
	keeper, ok := d.(driver.Keeper)
	if !ok {
		return nil
	}
	ctx, cancel := rollback.Detach(ctx)
	defer cancel()
	if err := fstree.Remove(awayFile(dir)); err != nil {
		return err
	} else if err := keeper.Discard(ctx, storeDir(dir)); err != nil {
		return fmt.Errorf("delete its storage: %w", err)
	}
	return nil
}
