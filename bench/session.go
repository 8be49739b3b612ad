package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/client"
)

// session is a client on the socket of a daemon, for sandboxes on gVisor unless its boundary is changed.
type session struct {
	*client.Client
	match
	// trusted and limits are for timeFirst and createCounting.
	trusted bool
	limits  client.Limits
}

// withSession runs play against a new daemon, and then removes all that it made.
func withSession(ctx context.Context, bin, dir string, play func(session) error) (err error) {
	s := session{match: matches(bin)[0]}
	_, stop, err := s.serve(ctx, bin, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()
	if s.Client, err = client.New(client.Config{Home: filepath.Join(dir, "home"), NoStart: true}); err != nil {
		return err
	}
	defer s.Close()
	err = play(s)
	ctx = context.WithoutCancel(ctx)
	_, poolErr := s.SetPool(ctx, "", client.TemplateBase, client.PoolRequest{})
	left, listErr := s.List(ctx, client.ListOptions{})
	return errors.Join(err, poolErr, listErr, s.discard(ctx, left...))
}

func (s session) discard(ctx context.Context, boxes ...client.Sandbox) (err error) {
	for _, box := range boxes {
		_, discardErr := s.Discard(ctx, box.ID)
		err = errors.Join(err, discardErr)
	}
	return err
}

// output fails unless the command succeeds.
func (s session) output(ctx context.Context, id string, argv ...string) (string, error) {
	result, err := s.Exec(ctx, id, client.ExecRequest{Command: client.Command{Argv: argv}})
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("%q exited with %d: %s%s", argv, result.ExitCode, result.Stdout, result.Stderr)
	}
	return result.Stdout, err
}

// rest keeps what one turn left to the disk and the background out of the next.
func rest() {
	time.Sleep(200 * time.Millisecond)
	unix.Sync()
}
