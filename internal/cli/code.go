package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// code is where a new sandbox's code is.
type code struct {
	// repo is the top of the checkout, the directory itself outside one, or a URL.
	repo string
	// isURL is set if there are no files of the user's.
	isURL bool
	// pullRequest is set if the ref is one that a stranger may have written.
	pullRequest bool
	// read returns a file at the top of the code, as the sandbox will have it,
	// or fs.ErrNotExist. It refuses one of more than limit bytes.
	read func(name string, limit int64) ([]byte, error)

	// dir is the caller's directory, and inGit is set if that is in a checkout.
	dir   string
	inGit bool
}

// locateCode goes by the request's repo and ref alone.
func locateCode(_ context.Context, r *client.CreateRequest) (c code, err error) {
	if c.dir, err = absolute(r.Repo); err == nil && r.Repo == "" {
		c.dir, err = filepath.EvalSymlinks(c.dir)
	}
	if err != nil && r.Code != string(sandbox.PlaceNone) {
		return c, fmt.Errorf("the current directory cannot be read (%w); change to another, or use --code none", err)
	}
	c.repo, c.inGit = topOf(c.dir)
	c.read = func(name string, _ int64) ([]byte, error) { return os.ReadFile(filepath.Join(c.repo, name)) }
	return c, nil
}

// sendCode completes the request with the place where the daemon finds the code.
func (a *app) sendCode(_ context.Context, c code, r *client.CreateRequest) error {
	switch {
	case r.Code == string(sandbox.PlaceNone):
		return nil
	case r.Repo == "" && !c.inGit:
		if r.Code == "" {
			notice("this is not a git repository, so the workspace starts empty (--code none)")
		}
		return nil
	case a.IsRemote():
		return errors.New("a checkout cannot be cloned to the daemon at PADDOCK_URL; use --code none, and bring files in with paddock cp")
	case !utf8.ValidString(c.dir):
		return fmt.Errorf("the path %q is not UTF-8; rename it, or use --code none", c.dir)
	}
	r.Repo = c.dir
	return nil
}

// topOf returns the top of the checkout that dir is in, or else dir.
func topOf(dir string) (top string, inGit bool) {
	for top = dir; ; top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			return top, true
		} else if top == filepath.Dir(top) {
			return dir, false
		}
	}
}
