// Package approval keeps what the user has allowed each checkout's paddock.yaml and
// devcontainers, and their own trust in the checkout. It is kept outside every repository.
package approval

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/home"
)

const version = 1

// Approval is the user's word on one checkout. The zero value allows nothing.
type Approval struct {
	Trusted bool `json:"trusted,omitempty"`
	// Profiles has what each may loosen. The top level is "".
	Profiles map[string][]config.Grant `json:"profiles,omitempty"`
	// Devcontainers has the grants of each, by its path from the top.
	Devcontainers map[string][]string `json:"devcontainers,omitempty"`
	// Environment has what the block environment may loosen.
	Environment []config.Grant `json:"environment,omitempty"`
}

type record struct {
	Version int `json:"version"`
	// Repo is for whoever reads the file.
	Repo string `json:"repo"`
	// Birth tells the checkout from a later one at the same path.
	Birth string `json:"birth,omitempty"`
	Approval
}

// Store holds the approval of one checkout for one daemon, since a path or a
// variable given to one machine is not given to another.
type Store struct {
	Home home.Dir
	// Repo is the top of the checkout.
	Repo string
	// Daemon is the URL of a remote daemon, or "".
	Daemon string
}

// resolved returns a path without links, as far as it exists.
func resolved(name string) string {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		return target
	} else if filepath.Dir(name) == name {
		return name
	}
	return filepath.Join(resolved(filepath.Dir(name)), filepath.Base(name))
}

func (s Store) path() string {
	sum := sha256.Sum256([]byte(resolved(s.Repo) + "\x00" + s.Daemon))
	return filepath.Join(s.Home.Approvals(), hex.EncodeToString(sum[:])+".json")
}

// inRepo reports whether the repository could supply its own approval.
func (s Store) inRepo() bool {
	within := func(name, dir string) bool {
		rel, err := filepath.Rel(dir, name)
		return err == nil && filepath.IsLocal(rel)
	}
	return within(s.Home.Approvals(), s.Repo) || within(resolved(s.Home.Approvals()), resolved(s.Repo))
}

// Load returns the zero Approval if there is none.
func (s Store) Load() (Approval, error) {
	data, err := os.ReadFile(s.path())
	// The daemon has more to say about a directory that cannot be used.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) || s.inRepo() {
		return Approval{}, nil
	} else if err != nil {
		return Approval{}, s.Home.Explain(err)
	} else if err := s.Home.Create(); err != nil { // it refuses another user's
		return Approval{}, err
	}
	var r record
	switch err := json.Unmarshal(data, &r); {
	case r.Version > version:
		return Approval{}, fmt.Errorf("the approval %s is from a newer Paddock; upgrade, or run paddock approve --revoke", s.path())
	case err != nil || r.Version != version:
		return Approval{}, fmt.Errorf("the approval %s is damaged; run paddock approve --revoke, and approve again", s.path())
	case r.Birth != birth(s.Repo):
		return Approval{}, nil
	}
	return r.Approval, nil
}

// Save replaces the approval in one step.
func (s Store) Save(a Approval) error {
	if s.inRepo() {
		return fmt.Errorf("approvals would be kept in %s, inside the code that they are about; set PADDOCK_HOME to a directory outside %s", s.Home.Approvals(), s.Repo)
	}
	data, err := json.MarshalIndent(record{version, resolved(s.Repo), birth(s.Repo), a}, "", "  ")
	if err != nil {
		return err
	} else if err := s.Home.Create(); err != nil {
		return err
	} else if err := replace(s.path(), append(data, '\n')); err != nil {
		return s.Home.Explain(err)
	}
	return nil
}

func replace(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(name), ".new-")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), name)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}

// Revoke removes the approval, and reports whether there was one.
func (s Store) Revoke() (bool, error) {
	if err := os.Remove(s.path()); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, s.Home.Explain(err)
	}
	return true, nil
}
