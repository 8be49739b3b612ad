package builds

import (
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/blueprint"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Of a project's uploads, those that were used last are kept, within these bounds.
const (
	maxUploads   = 512
	uploadBudget = 2 * blueprint.MaxBytes
	uploadLife   = 24 * time.Hour
)

// Files has the uploads, each under a name that its sender chose. Nothing ties that to the content, so one key's
// are never given to another. It is safe for concurrent use.
type Files struct {
	// NewPath returns an unused one, which a later daemon clears.
	NewPath func() string

	mu sync.Mutex
	// all are in the order of their last use.
	all []*upload
}

type upload struct {
	blueprint.Archive
	// name is empty once another has taken it.
	project, key, name string
	usedAt             time.Time
	users              int
}

func (f *Files) findLocked(c access.Caller, name string) *upload {
	i := slices.IndexFunc(f.all, func(u *upload) bool { return u.project == c.Project && u.key == c.KeyID && u.name == name })
	if i < 0 || name == "" {
		return nil
	}
	u := f.all[i]
	f.all, u.usedAt = append(slices.Delete(f.all, i, i+1), u), time.Now()
	return u
}

// Has reports whether a caller has sent one of that name, and counts as its use.
func (f *Files) Has(c access.Caller, name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.findLocked(c, name) != nil
}

// Add receives a tar archive, in place of any of that name. Its bytes are written through guard.
func (f *Files) Add(c access.Caller, name string, archive io.Reader, guard func(io.Writer) io.Writer) error {
	file, err := os.OpenFile(f.NewPath(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	a, err := blueprint.Receive(guard(file), archive, blueprint.MaxBytes)
	if a.Path, err = file.Name(), cmp.Or(err, file.Close()); err == nil {
		err = f.list(&upload{Archive: a, project: c.Project, key: c.KeyID, name: name, usedAt: time.Now()}, c)
	}
	if err != nil {
		return errors.Join(err, fstree.Remove(a.Path))
	}
	return f.Trim()
}

func (f *Files) list(u *upload, c access.Caller) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	held := u.Bytes
	for _, other := range f.all {
		if other.project == u.project && other.users > 0 {
			held += other.Bytes
		}
	}
	if held > uploadBudget {
		return sandbox.Errorf(sandbox.QuotaExceeded, "the builds of project %s would hold more than %s of uploads; wait for one to end", u.project, sandbox.FormatSize(uploadBudget))
	} else if old := f.findLocked(c, u.name); old != nil {
		old.name = ""
	}
	f.all = append(f.all, u)
	return nil
}

// Hold returns the uploads that some steps copy, by name, and keeps them until release.
func (f *Files) Hold(c access.Caller, steps []blueprint.Step) (_ map[string]blueprint.Archive, release func(), _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var held []*upload
	archives := make(map[string]blueprint.Archive)
	for i, s := range steps {
		if s.Copy == nil {
			continue
		}
		u := f.findLocked(c, s.Copy.Files)
		if u == nil {
			return nil, nil, sandbox.Invalid.At("steps", "%s: its files were not uploaded with this key, or have made way for others; build again", s.Title(i+1))
		}
		held, archives[u.name] = append(held, u), u.Archive
	}
	for _, u := range held {
		u.users++
	}
	return archives, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, u := range held {
			u.users--
		}
	}, nil
}

// Trim deletes what no build holds, if it is past its time or its project has too much.
func (f *Files) Trim() error {
	count, bytes := make(map[string]int), make(map[string]int64)
	return f.drop(func(u *upload) bool {
		count[u.project]++
		bytes[u.project] += u.Bytes
		return u.name == "" || count[u.project] > maxUploads || bytes[u.project] > uploadBudget || time.Since(u.usedAt) > uploadLife
	})
}

// Clear deletes all that no build holds.
func (f *Files) Clear() error { return f.drop(func(*upload) bool { return true }) }

// drop asks about the latest first.
func (f *Files) drop(pick func(*upload) bool) (err error) {
	var doomed []*upload
	f.mu.Lock()
	for _, u := range slices.Backward(f.all) {
		if pick(u) && u.users == 0 {
			doomed = append(doomed, u)
		}
	}
	f.all = slices.DeleteFunc(f.all, func(u *upload) bool { return slices.Contains(doomed, u) })
	f.mu.Unlock()
	for _, u := range doomed {
		err = errors.Join(err, fstree.Remove(u.Path))
	}
	return err
}
