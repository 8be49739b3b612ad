// Package uploads keeps the checkouts that clients send. Each is whole by itself,
// and shares its files with the one before it, so that only what is new is sent.
package uploads

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// MaxBytes bounds an upload, and those of a project together.
	MaxBytes = 20 * sandbox.GiB
	// maxCount bounds those of a project.
	maxCount = 256
	// Life is for how long sandboxes can be created from one.
	Life = time.Hour
	// baseLife is for how long the latest of a source is kept, for the next to build on.
	baseLife = 7 * 24 * time.Hour

	recordName = "upload.json"
	version    = 1
)

// Upload is a stored format.
type Upload struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Project string `json:"project"`
	// Source is the client's name for the checkout.
	Source    string    `json:"source"`
	CreatedAt time.Time `json:"created_at"`
	// Bytes is its size, and Added the part of that which it does not share with its base.
	Bytes    int64             `json:"bytes"`
	Added    int64             `json:"added"`
	Snapshot checkout.Snapshot `json:"snapshot"`
}

// Held is what a later upload need not send.
func (u Upload) Held() []checkout.Held {
	var all []checkout.Held
	for _, p := range u.Snapshot.Parts {
		all = append(all, checkout.Held{Within: p.Within(), Tips: append(p.Tips(), p.Head), Shallow: p.Shallow, LFS: p.Stores[0].List()})
	}
	return all
}

// Store is safe for concurrent use.
type Store struct {
	dir string

	mu sync.Mutex
	// all are oldest first, and lack their snapshots.
	all   []Upload
	users map[string]int
	// arriving holds a token for each of a project's uploads in progress.
	arriving map[string]chan struct{}
}

// Open takes over the uploads in dir. They are only copies, so one that cannot be read is deleted.
func Open(dir string) (*Store, error) {
	s := &Store{dir: dir, users: make(map[string]int), arriving: make(map[string]chan struct{})}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if u, err := s.read(entry.Name()); err == nil && u.Version == version {
			u.Snapshot = checkout.Snapshot{}
			s.all = append(s.all, u)
		} else if err := fstree.Remove(filepath.Join(dir, entry.Name())); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(s.all, func(a, b Upload) int { return a.CreatedAt.Compare(b.CreatedAt) })
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return s, err
}

func (s *Store) read(id string) (u Upload, err error) {
	dir := filepath.Join(s.dir, id)
	data, err := os.ReadFile(filepath.Join(dir, recordName))
	if err == nil {
		err = json.Unmarshal(data, &u)
	}
	u.Snapshot = u.Snapshot.In(dir)
	if _, absent := os.Stat(checkout.CarriedFile(dir)); absent == nil {
		u.Snapshot.Carried = checkout.CarriedFile(dir)
	}
	return u, err
}

// use returns the latest upload that matches, and keeps it until done is called.
func (s *Store) use(matches func(Upload) bool, missing error) (_ Upload, done func(), _ error) {
	s.mu.Lock()
	id := ""
	for _, u := range s.all {
		if matches(u) {
			id = u.ID
		}
	}
	if id == "" {
		s.mu.Unlock()
		return Upload{}, func() {}, missing
	}
	s.users[id]++
	s.mu.Unlock()
	u, err := s.read(id)
	return u, sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.users[id]--; s.users[id] == 0 {
			delete(s.users, id)
		}
	}), err
}

// Use returns an upload to create a sandbox from. Call done once that has its code, and after an error too.
func (s *Store) Use(project, id string) (_ Upload, done func(), _ error) {
	return s.use(func(u Upload) bool { return u.Project == project && u.ID == id && time.Since(u.CreatedAt) < Life },
		sandbox.NotFound.At("upload", "there is no upload %.80q, or it is over an hour old; upload the checkout again", id))
}

// Latest is Use for the last upload of a source, to build on.
func (s *Store) Latest(project, source string) (_ Upload, done func(), _ error) {
	return s.use(func(u Upload) bool { return u.Project == project && u.Source == source },
		sandbox.Errorf(sandbox.NotFound, "nothing has been uploaded from that source lately; send all of it"))
}

// Add receives a parcel of code. base is the upload that it builds on, if any.
func (s *Store) Add(ctx context.Context, project, source, base string, parcel io.Reader) (u Upload, err error) {
	leave, err := s.arrive(ctx, project)
	if err != nil {
		return u, err
	}
	defer leave()
	var earlier Upload
	if base != "" {
		var done func()
		earlier, done, err = s.use(func(u Upload) bool { return u.Project == project && u.ID == base },
			sandbox.NotFound.At("base", "there is no upload %.80q to build on; send all of it", base))
		defer done()
		if err != nil {
			return u, err
		}
	}
	u = Upload{Version: version, ID: sandbox.NewID(), Project: project, Source: source}
	dir := filepath.Join(s.dir, u.ID)
	if err = os.MkdirAll(dir, 0o700); err == nil {
		counted := &io.LimitedReader{R: parcel, N: MaxBytes}
		if u.Snapshot, err = checkout.Receive(ctx, counted, dir, earlier.Snapshot); counted.N == 0 {
			err = sandbox.Errorf(sandbox.Invalid, "the upload is over %s; send less history, as from a shallow clone", sandbox.FormatSize(MaxBytes))
		}
		u.Added = MaxBytes - counted.N
	}
	if err == nil {
		u.Bytes, err = fstree.Size(dir)
	}
	u.CreatedAt = time.Now().UTC()
	data, _ := json.Marshal(u) // it is plain data
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, recordName), data, 0o600)
	}
	if err != nil {
		return u, errors.Join(err, fstree.Remove(dir))
	}
	listed := u
	listed.Snapshot = checkout.Snapshot{}
	s.mu.Lock()
	s.all = append(s.all, listed)
	s.mu.Unlock()
	return u, s.Trim()
}

// arrive bounds the disk and the memory that a project's uploads in progress can take.
func (s *Store) arrive(ctx context.Context, project string) (leave func(), _ error) {
	const most = 2
	s.mu.Lock()
	if s.arriving[project] == nil {
		s.arriving[project] = make(chan struct{}, most)
	}
	turns := s.arriving[project]
	s.mu.Unlock()
	select {
	case turns <- struct{}{}:
		return func() { <-turns }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Trim deletes what is past its time, and a project's oldest if it has too much.
func (s *Store) Trim() (err error) {
	var doomed []string
	superseded, bytes, count := make(map[[2]string]bool), make(map[string]int64), make(map[string]int)
	s.mu.Lock()
	for _, u := range slices.Backward(s.all) {
		age, source, size := time.Since(u.CreatedAt), [2]string{u.Project, u.Source}, u.Added
		if !superseded[source] {
			size = u.Bytes
		}
		if s.users[u.ID] == 0 && age > Life { // it may hold secrets, and serves only as a base from now on
			doomed = append(doomed, checkout.CarriedFile(u.ID))
		}
		crowded := count[u.Project] > 0 && (bytes[u.Project]+size > MaxBytes || count[u.Project] >= maxCount)
		if s.users[u.ID] == 0 && (crowded || age > baseLife || superseded[source] && age > Life) {
			doomed = append(doomed, filepath.Join(u.ID, recordName), u.ID)
			continue
		}
		superseded[source], bytes[u.Project], count[u.Project] = true, bytes[u.Project]+size, count[u.Project]+1
	}
	s.all = slices.DeleteFunc(s.all, func(u Upload) bool { return slices.Contains(doomed, u.ID) })
	s.mu.Unlock()
	for _, name := range doomed {
		err = errors.Join(err, fstree.Remove(filepath.Join(s.dir, name)))
	}
	return err
}
