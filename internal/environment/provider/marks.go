package provider

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/home"
)

const markVersion = 1

// Mark says that a provider may have made something for an environment.
type Mark struct {
	Version      int       `json:"version"`
	Installation string    `json:"installation"`
	Environment  string    `json:"environment"`
	Provider     string    `json:"provider"`
	Expires      time.Time `json:"expires"`
	// Created is set from the end of a create that succeeded to the start of a delete.
	Created bool `json:"created"`
}

// Marks returns those of this installation that can be read, and an error for the others.
func (s *Set) Marks() (marks []Mark, _ error) {
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		mark, unread := place(filepath.Join(s.dir, entry.Name())).read()
		if unread != nil && !errors.Is(unread, fs.ErrNotExist) {
			err = errors.Join(err, unread)
		} else if unread == nil && entry.Name() == Name(s.file.Name, mark.Environment) {
			marks = append(marks, mark)
		}
	}
	return marks, err
}

// Has reports whether an environment may have a mark here.
func (s *Set) Has(name string) bool { return s.dir != "" && fstree.Exists(string(s.place(name))) }

// place is the directory of one environment's mark, lock and state.
type place string

func (s *Set) place(name string) place { return place(filepath.Join(s.dir, Name(s.file.Name, name))) }

func (p place) state() string { return filepath.Join(string(p), "state") }
func (p place) mark() string  { return filepath.Join(string(p), "mark.json") }
func (p place) lock() string  { return filepath.Join(string(p), "lock") }

func (p place) read() (Mark, error) {
	mark, err := fstree.ReadJSON[Mark](p.mark())
	if err != nil {
		return mark, fmt.Errorf("read %s: %w", p.mark(), err)
	} else if mark.Version != markVersion {
		return mark, fmt.Errorf("%s has the version %d, and this Paddock reads %d; upgrade it", p.mark(), mark.Version, markVersion)
	}
	return mark, nil
}

func (p place) write(m Mark) error {
	return errors.Join(fstree.WriteJSON(p.mark(), m), fstree.Sync(filepath.Dir(string(p))))
}

// remove takes the lock away last. Whoever makes a new one meanwhile keeps the directory.
func (p place) remove() error {
	for _, name := range []string{p.state(), p.mark() + ".new", p.mark(), p.lock()} {
		if err := fstree.Remove(name); err != nil {
			return err
		}
	}
	if err := os.Remove(string(p)); err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

type locked struct {
	place
	*os.File
}

func (s *Set) lock(ctx context.Context, name string) (locked, error) {
	if s.dir == "" {
		return locked{}, errors.New("providers need the daemon's home, for their marks")
	}
	for at := s.place(name); ctx.Err() == nil; {
		if err := os.MkdirAll(string(at), 0o700); err != nil {
			return locked{}, err
		}
		file, err := home.Lock(ctx, at.lock())
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return locked{}, err
		}
		// The one before may have removed it.
		have, err1 := file.Stat()
		want, err2 := os.Stat(at.lock())
		if err1 != nil || err2 != nil || !os.SameFile(have, want) {
			file.Close()
			continue
		}
		if err := os.MkdirAll(at.state(), 0o700); err != nil {
			file.Close()
			return locked{}, err
		}
		return locked{at, file}, nil
	}
	return locked{}, ctx.Err()
}
