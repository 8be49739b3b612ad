package blueprint

import (
	"cmp"
	"context"
	"path"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// DefaultUser takes the steps until one names another. Every built template has that account.
const DefaultUser = "user"

// Site is the files that a build is changing.
type Site interface {
	// Run fails unless the command succeeds. What it leaves running is ended.
	Run(ctx context.Context, title string, c sandbox.Command) error
	Place(ctx context.Context, title string, p Placement) error
	// MakeDir gives owner those parts of an absolute directory that it has to make.
	MakeDir(ctx context.Context, title, dir, owner string) error
	// Home returns that of a user, or "" if there is no such account.
	Home(ctx context.Context, user string) (string, error)
	// Env is what every command starts from.
	Env() map[string]string
}

// Placement is files, and where they go.
type Placement struct {
	Selection
	// To is absolute, and may end in a slash. Owner is always set.
	To, Owner, Mode string
}

// Begin readies a site that no blueprint has built on, and returns the state for the first step.
func Begin(ctx context.Context, site Site) (sandbox.Startup, error) {
	return sandbox.Startup{User: DefaultUser}, site.Run(ctx, "adding the account "+DefaultUser, asRoot(addUser+allowSudo, DefaultUser))
}

// Finish readies a site for the clients of its sandboxes. It fails if none of their commands could start.
func Finish(ctx context.Context, site Site, state sandbox.Startup) error {
	if err := site.Run(ctx, "looking for bash", asRoot(standInForBash)); err != nil {
		return err
	}
	return site.Run(ctx, "trying the last user and directory", sandbox.Command{Argv: []string{"/bin/sh", "-c", `cd "$1"`, "sh", cmp.Or(state.Dir, "/")}, User: state.User, Dir: "/"})
}

// Take carries out a step, and brings state up to date. files is the upload, if it is a copy.
func (s Step) Take(ctx context.Context, site Site, title string, state *sandbox.Startup, files Archive) error {
	s, err := s.expandNames(ctx, site, title, *state)
	if err != nil {
		return err
	}
	switch {
	case s.Run != nil:
		return site.Run(ctx, title, Shell(*state, s.Run.User, s.Run.Script))
	case s.Copy != nil:
		picked, err := files.Select(s.Copy.From)
		if err != nil {
			return invalid("%s: %v", title, err)
		}
		to, err := absolute(ctx, site, *state, s.Copy.To)
		if err != nil {
			return err
		} else if to != "/" && (strings.HasSuffix(s.Copy.To, "/") || path.Base(s.Copy.To) == ".") {
			to += "/"
		}
		return site.Place(ctx, title, Placement{picked, to, cmp.Or(s.Copy.Owner, state.User), s.Copy.Mode})
	case s.User != "":
		state.User = s.User
		name, _, _ := strings.Cut(s.User, ":")
		if home, err := site.Home(ctx, name); err != nil || home != "" {
			return err
		}
		return site.Run(ctx, title, asRoot(addUser, name))
	case s.Dir != "":
		dir, err := absolute(ctx, site, *state, s.Dir)
		if state.Dir = dir; err != nil {
			return err
		}
		return site.MakeDir(ctx, title, dir, state.User)
	}
	return s.setEnv(ctx, site, title, state)
}

// absolute starts a relative name from the present directory, which until a step sets it is the present user's home.
func absolute(ctx context.Context, site Site, state sandbox.Startup, name string) (_ string, err error) {
	if path.IsAbs(name) {
		return path.Clean(name), nil
	} else if state.Dir == "" {
		state.Dir, err = homeOf(ctx, site, state)
	}
	return path.Join(state.Dir, name), err
}

func homeOf(ctx context.Context, site Site, state sandbox.Startup) (string, error) {
	name, _, _ := strings.Cut(state.User, ":")
	home, err := site.Home(ctx, name)
	return path.Join("/", home), err
}
