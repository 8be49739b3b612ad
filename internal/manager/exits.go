package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// This file sees to it that the audit record has each command before it runs,
// and its end whoever is or is not watching.

func (m *Manager) recordStart(ctx context.Context, b *box, command sandbox.Command) (start audit.Entry, err error) {
	c := access.From(ctx)
	start = b.entry(audit.CommandStart, "")
	start.Actor, start.KeyID, start.Command = c.Name, c.KeyID, audit.CommandOf(command)
	if start.Seq, err = m.Audit.Append(ctx, start, nil); err != nil && m.closing.Err() != nil {
		return start, errClosing
	} else if err != nil {
		return start, m.explainDisk(ctx, fmt.Errorf("record the command: %w", err))
	}
	return start, nil
}

// recordExit concludes a command that has ended, or that failed.
func (m *Manager) recordExit(start audit.Entry, exit *sandbox.Exit, failure error) {
	_, unlinked := errors.AsType[unlinkedError](failure)
	if exit == nil && (m.closing.Err() != nil || unlinked || errors.Is(failure, errPausedMeanwhile)) { // it may go on, and the next daemon, link or resume will look
		return
	}
	e := start
	e.Action, e.Start, e.Command = audit.CommandExit, start.Seq, start.Command.Brief()
	if exit != nil {
		e.Exit = &sandbox.Exit{Code: exit.Code, Cause: exit.Cause}
	}
	m.Audit.Note(m.closing, e, failure)
}

func (m *Manager) awaitExit(l *live, start audit.Entry) {
	exit, err := l.conn.Wait(m.closing, start.Process)
	m.recordExit(start, exit, l.explain(err))
}

// findExits takes up the commands that an earlier daemon started.
func (m *Manager) findExits(unconcluded []audit.Entry) {
	bySandbox := make(map[string][]audit.Entry)
	for _, start := range unconcluded {
		bySandbox[start.Sandbox] = append(bySandbox[start.Sandbox], start)
	}
	for id, starts := range bySandbox {
		m.spawn(func() {
			var running *live
			numbers := make(map[int64]int)
			err := m.use(m.closing, id, forStatus, func(_ *box, l *live) error {
				processes, err := l.conn.Processes(m.closing)
				for _, p := range processes {
					running, numbers[p.Tag] = l, p.ID
				}
				return err
			})
			if paused, ok := errors.AsType[pausedError](err); ok && paused.kept.What == sandbox.KeptMemory {
				return
			}
			for _, start := range starts {
				if start.Process = numbers[start.Seq]; start.Process != 0 {
					m.spawn(func() { m.awaitExit(running, start) })
				} else {
					m.recordExit(start, nil, cmp.Or(err, sandbox.Errorf(sandbox.Unavailable, "the daemon ended before the command began, or before its end was seen")))
				}
			}
		})
	}
}

// findExitsLater is findExitsOf for one who holds op, and has just resumed, relinked or stopped the sandbox.
func (m *Manager) findExitsLater(b *box, before time.Time) {
	m.spawn(func() { m.findExitsOf(b.id, before) })
}

// findExitsOf takes up the commands of one sandbox that were left in a pause, or without a link.
func (m *Manager) findExitsOf(id string, before time.Time) {
	unconcluded, err := m.store.Unconcluded(m.closing)
	if err != nil {
		m.Log.Error("find the commands of a sandbox that was paused or out of reach", "sandbox", id, "error", err)
	}
	m.findExits(slices.DeleteFunc(unconcluded, func(e audit.Entry) bool { return e.Sandbox != id || e.Time.After(before) }))
}
