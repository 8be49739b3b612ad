// Package manager runs the lives of sandboxes. It decides everything that a
// front end asks for, and knows drivers only by their contract.
//
// On disk, a sandbox is sandboxes/ID, and what it left is ended/ID. The rename
// from one to the other is the moment at which it has ended.
//
// Lock order: box.op, Manager.remainsMu, Manager.mu, box.mu.
package manager

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// Config is what a manager is made of.
type Config struct {
	// Dir holds the database and the sandboxes' files. One manager uses it at a time.
	Dir     string
	Drivers []driver.Driver
	// Private is what no sandbox may be shown.
	Private template.Private
	Log     *slog.Logger
}

// Manager is safe for concurrent use. Wherever it takes a ref, that is a
// sandbox's id, its name, or a unique prefix of its id.
type Manager struct {
	Config
	store *store.Store
	owner string

	// closing ends when Close is called, and background counts what Close waits for.
	closing    context.Context
	beginClose context.CancelFunc
	background sync.WaitGroup

	// remainsMu is held while remains are added or deleted.
	remainsMu sync.Mutex

	mu    sync.Mutex
	boxes map[string]*box // by id
}

// Open takes over the sandboxes that an earlier manager left in c.Dir.
func Open(ctx context.Context, c Config) (*Manager, error) {
	m := &Manager{Config: c, boxes: make(map[string]*box), owner: strconv.Itoa(os.Getuid())}
	if u, err := user.Current(); err == nil {
		m.owner = u.Username
	}
	err := m.makeDirs()
	if err == nil {
		m.store, err = store.Open(ctx, filepath.Join(c.Dir, "paddock.db"))
	}
	if err != nil {
		return nil, m.explainDisk(err)
	}
	m.closing, m.beginClose = context.WithCancel(context.WithoutCancel(ctx))
	if err := m.recover(ctx); err != nil {
		_ = m.Close() // err says more
		return nil, m.explainDisk(err)
	}
	m.background.Go(m.expireRemains)
	return m, nil
}

func (m *Manager) makeDirs() error {
	for _, dir := range []string{m.sandboxDir(""), m.endedDir("")} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	// If Dir lies in a repository, this keeps one sandbox's files out of another's clone.
	ignore := filepath.Join(m.Dir, ".gitignore")
	if info, err := os.Stat(ignore); err == nil && info.Size() > 0 {
		return nil
	}
	return os.WriteFile(ignore, []byte("*\n"), 0o644)
}

func (m *Manager) sandboxDir(id string) string { return filepath.Join(m.Dir, "sandboxes", id) }
func (m *Manager) endedDir(id string) string   { return filepath.Join(m.Dir, "ended", id) }

var errClosing = sandbox.Errorf(sandbox.Unavailable, "the daemon is stopping; its sandboxes and their commands carry on, and the next command starts it again")

// Close undoes the creates in progress, waits for other operations, and lets
// go of the sandboxes, which keep running.
func (m *Manager) Close() error {
	m.mu.Lock()
	m.beginClose()
	m.mu.Unlock()
	for _, b := range m.all() {
		b.op.Lock()
		if l := b.detach(); l != nil {
			l.release(ending{err: errClosing})
			close(l.gone)
		}
		b.op.Unlock()
	}
	m.background.Wait()
	return m.store.Close()
}

func (m *Manager) all() []*box {
	m.mu.Lock()
	defer m.mu.Unlock()
	boxes := make([]*box, 0, len(m.boxes))
	for _, b := range m.boxes {
		boxes = append(boxes, b)
	}
	return boxes
}

// List returns every sandbox, oldest first.
func (m *Manager) List() []sandbox.Sandbox {
	var list []sandbox.Sandbox
	for _, b := range m.all() {
		list = append(list, b.describe())
	}
	slices.SortFunc(list, func(a, b sandbox.Sandbox) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	return list
}

// Get describes a sandbox.
func (m *Manager) Get(ref string) (sandbox.Sandbox, error) {
	b, err := m.find(ref)
	if err != nil {
		return sandbox.Sandbox{}, err
	}
	return b.describe(), nil
}

func (m *Manager) find(ref string) (*box, error) {
	m.mu.Lock()
	b := m.boxes[ref]
	m.mu.Unlock()
	if b != nil {
		return b, nil
	}
	return resolve(m.all(), ref, func(b *box) (string, string) { return b.id, b.name }, noSandbox(ref))
}

func noSandbox(ref string) error {
	return sandbox.Errorf(sandbox.NotFound, "there is no sandbox %.80q; paddock ls lists them", ref)
}

// resolve picks the item with the id ref, or else with that name, or else with
// that prefix of its id.
func resolve[T any](items []T, ref string, identify func(T) (id, name string), missing error) (T, error) {
	var none T
	for _, matches := range []func(id, name string) bool{
		func(id, _ string) bool { return id == ref },
		func(_, name string) bool { return name == ref },
		func(id, _ string) bool { return ref != "" && strings.HasPrefix(id, ref) },
	} {
		found := slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !matches(identify(item)) })
		if len(found) == 1 {
			return found[0], nil
		} else if len(found) > 1 {
			first, _ := identify(found[0])
			second, _ := identify(found[1])
			return none, sandbox.Errorf(sandbox.Invalid, "%q could mean %d sandboxes, such as %s and %s; give the whole id", ref, len(found), first, second)
		}
	}
	return none, missing
}

// explainDisk adds the fix to an error that a full disk caused.
func (m *Manager) explainDisk(err error) error {
	if err == nil || sandbox.CodeOf(err) != sandbox.NoSpace {
		return err
	}
	return sandbox.Errorf(sandbox.NoSpace, "the disk is full (%v); free some space where %s is, or set PADDOCK_HOME to another disk", err, m.Dir)
}

func (m *Manager) driverNamed(name string) (driver.Driver, error) {
	for _, d := range m.Drivers {
		if d.Traits().Name == name {
			return d, nil
		}
	}
	return nil, fmt.Errorf("this daemon does not know the boundary %q; upgrade Paddock", name)
}
