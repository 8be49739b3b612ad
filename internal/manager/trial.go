package manager

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/admit"
	"github.com/paddock-sandbox/paddock/internal/clip"
	"github.com/paddock-sandbox/paddock/internal/probe"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	trialTimeout   = time.Minute
	maxTrialOutput = 64 << 10
)

// trial is a sandbox that the daemon makes to find something out. It holds nobody's work.
type trial struct {
	sandbox.Sandbox
	m *Manager
}

// withTrial discards the sandbox when use returns, even if ctx has ended.
func (m *Manager) withTrial(ctx context.Context, req sandbox.Request, use func(trial) error) (err error) {
	// A full host is no fault of the boundary's.
	atOnce := func(context.Context, string) (*admit.Place, error) { return m.queue.Occupy(), nil }
	s, err := m.create(ctx, func(ctx context.Context) (*box, basis, error) { return m.plan(ctx, req, store.Idempotency{}) }, atOnce)
	if err != nil {
		return m.explainDisk(ctx, err)
	}
	defer func() {
		if _, removeErr := m.Remove(ctx, s.ID, true); sandbox.CodeOf(removeErr) != sandbox.NotFound { // one that stops is discarded at once
			err = errors.Join(err, removeErr)
		}
	}()
	if err := m.doom(ctx, s.ID); err != nil {
		return err
	}
	return use(trial{s, m})
}

// doom has the next daemon discard a sandbox, should this one end first.
func (m *Manager) doom(ctx context.Context, id string) error {
	b, err := m.manage(ctx, id)
	if err != nil {
		return err
	}
	defer b.op.Unlock()
	r := b.record
	r.Pending = store.PendingDiscard
	b.change(r, b.live)
	return m.store.Put(context.WithoutCancel(ctx), r)
}

// exitError is a trial's command that did not succeed.
type exitError struct {
	sandbox.Exit
	stderr string
}

func (e *exitError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("a command inside exited with status %d: %.400s", e.Code, cmp.Or(e.Note, strings.TrimSpace(e.stderr))), ": ")
}

// run returns the output of a command, whose input is small enough to write before reading.
func (t trial) run(ctx context.Context, command sandbox.Command, input []byte) (string, error) {
	command.Timeout, command.Stdin = trialTimeout, input != nil
	session, err := t.m.Exec(ctx, t.ID, command)
	if err != nil {
		return "", err
	}
	defer session.Close()
	defer context.AfterFunc(ctx, session.Close)()
	if command.Stdin {
		_, _ = session.Write(input) // its exit says more
		_ = session.CloseInput()
	}
	stdout, stderr := clip.Buffer{Head: maxTrialOutput}, clip.Buffer{Head: maxTrialOutput}
	for {
		switch event, err := session.Next(); {
		case ctx.Err() != nil:
			return "", context.Cause(ctx)
		case err != nil:
			return "", err
		case event.Exit != nil && event.Exit.Code != 0:
			return "", &exitError{*event.Exit, stderr.String()}
		case event.Exit != nil:
			return stdout.String(), nil
		case event.Stream == sandbox.Stdout:
			_, _ = stdout.Write(event.Data) // it never fails
		default:
			_, _ = stderr.Write(event.Data)
		}
	}
}

// try returns a result for each probe.
func (t trial) try(ctx context.Context, probes ...probe.Probe) (results []probe.Result, err error) {
	input, err := json.Marshal(probes)
	if err != nil {
		return nil, err
	}
	output, err := t.run(ctx, sandbox.Command{Argv: probe.Argv}, input)
	if err != nil {
		return nil, fmt.Errorf("run the probe: %w", err)
	} else if json.Unmarshal([]byte(output), &results) != nil || len(results) != len(probes) {
		return nil, fmt.Errorf("the probe answered %.80q; install Paddock's programs together", output)
	}
	return results, nil
}
