package render

import (
	"context"
	"errors"
	"os/exec"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// children bounds how many run at once, and so what they take of the host's memory. Sandboxes have the manager's queue.
var children = make(chan struct{}, 4)

func (r *Renderer) asChild(ctx context.Context, j *job) (sandbox.Exit, error) {
	select {
	case children <- struct{}{}:
		defer func() { <-children }()
	case <-ctx.Done():
		return sandbox.Exit{}, context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, j.timeout+grace)
	defer cancel()
	cmd := exec.CommandContext(ctx, r.Program)
	cmd.Env, cmd.Dir = []string{}, "/"
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = j.input, &j.output, &j.complaints, grace
	if err := cmd.Start(); err != nil {
		return sandbox.Exit{}, errNoProgram(err)
	}
	err := cmd.Wait()
	if ctx.Err() != nil {
		return sandbox.Exit{Code: sandbox.ExitTimedOut, Cause: sandbox.TimedOut}, nil
	} else if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return sandbox.Exit{Code: exit.ExitCode()}, nil
	}
	return sandbox.Exit{}, err
}

func errNoProgram(err error) error {
	return sandbox.Errorf(sandbox.Unsupported, "cannot run %s: %v; install it beside paddockd, as make install does", ProgramName, err)
}
