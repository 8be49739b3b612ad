package manager

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// saveTimeout bounds one attempt at a save, since the sandbox can make git hang.
const saveTimeout = 10 * time.Minute

// saver takes the work out of a workspace, with git inside a sandbox, in up to limit bytes.
type saver func(ctx context.Context, inside workspace.Inside, limit int64) (workspace.Outcome, error)

// saveWork puts a sandbox's work where it outlasts the sandbox: in its source
// repository, or in a bundle if the workspace is a repository that has no
// source. It ends the commands, and may leave an instance for the caller to end.
func (m *Manager) saveWork(ctx context.Context, b *box) (outcome workspace.Outcome, err error) {
	if w := b.workspace(); w != nil {
		outcome, err = m.save(ctx, b, w.Save)
	} else if !workspace.HasRepository(b.dir) {
		return outcome, nil
	} else {
		outcome, err = m.save(ctx, b, (&workspace.Workspace{ID: b.id, Name: b.name, Dir: b.dir}).Bundle)
	}
	if err != nil || !outcome.IsEmpty() {
		m.Audit.Note(ctx, b.entry(audit.SandboxSave, outcome.Branch), err)
	}
	// Without a source every file is kept anyway, so a repository that git cannot read loses nothing.
	if _, onHost := errors.AsType[workspace.SourceError](err); b.record.Origin == nil && !onHost && !errors.Is(err, context.Canceled) {
		return outcome, nil
	}
	return outcome, err
}

// save asks the sandbox's own agent first, which spares a start. If that is
// gone or broken, a rescue sandbox does it from the files.
func (m *Manager) save(ctx context.Context, b *box, take saver) (workspace.Outcome, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b.mu.Lock()
	b.abortSave = cancel
	b.mu.Unlock()

	if l := b.live; l != nil {
		b.drain(l)
		l.network.unplug() // git may run the sandbox's filters
		outcome, err := m.saveThrough(ctx, b, take, l)
		if _, onHost := errors.AsType[workspace.SourceError](err); err == nil || onHost || ctx.Err() != nil {
			return outcome, err
		}
		m.Log.Warn("saving through a rescue sandbox", "sandbox", b.id, "error", err)
		if err := m.halt(ctx, b, ending{reason: "its work was being saved"}); err != nil {
			return outcome, err
		}
	}
	turns := m.rescueTurns(b.project)
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
	case <-ctx.Done():
		return workspace.Outcome{}, ctx.Err()
	}
	l, err := m.launchRescue(ctx, b)
	if err != nil {
		return workspace.Outcome{}, err
	}
	return m.saveThrough(ctx, b, take, l)
}

// rescueTurns bounds a project's rescues. They take no place on the host, since
// work must be saved when it is full, and one project's cannot hold up another's.
func (m *Manager) rescueTurns(project string) chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.rescues[project] == nil {
		m.rescues[project] = make(chan struct{}, m.queue.Load().Starts)
	}
	return m.rescues[project]
}

// launchRescue starts the same boundary with an empty home, and none of the sandbox's mounts or variables.
func (m *Manager) launchRescue(ctx context.Context, b *box) (*live, error) {
	if err := m.clear(ctx, b); err != nil {
		return nil, err
	}
	var err error
	if b.relock, err = fstree.Unlock(workspace.Files(b.dir)); err != nil {
		return nil, err
	}
	// Git there may run the sandbox's filters, so a key's gets little that its sandbox did not have.
	req := sandbox.Request{Name: b.name, Repo: b.record.Repo, Limits: b.limits}
	least := sandbox.Limits{Memory: 256 * sandbox.MiB, Pids: 256}
	if b.project == access.LocalProject {
		req.SearchPath, least = filepath.SplitList(os.Getenv("PATH")), sandbox.Limits{}.WithDefaults()
	}
	req.Limits.Memory, req.Limits.Pids = max(least.Memory, b.limits.Memory), max(least.Pids, b.limits.Pids)
	req.Limits.Disk = max(least.Disk, 2*b.limits.Disk)
	if b.driver.Traits().OwnRoot {
		_, req.Mounts = template.Missing("git", req, m.Private)
		for i := range req.Mounts {
			req.Mounts[i].Source, _ = filepath.EvalSymlinks(req.Mounts[i].Source) // starting reports one that is gone
		}
	}
	l, err := m.launch(ctx, b, &store.Record{Sandbox: sandbox.Sandbox{Request: req}, Origin: b.record.Origin},
		launching{home: homeDir(runDir(b.dir)), workdir: func(top string) string { return top }})
	if err != nil {
		return nil, err
	}
	b.change(b.record, l) // it is stopped, so no caller gets in
	m.supervise(b, l, req.Limits)
	return l, nil
}

func (m *Manager) saveThrough(ctx context.Context, b *box, take saver, l *live) (workspace.Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	l.saving.Store(true)
	killing, cancelKilling := context.WithTimeout(ctx, 2*grace)
	defer cancelKilling()
	if err := l.conn.KillAll(killing, sandbox.Killed); err != nil {
		return workspace.Outcome{}, err
	}
	if err := rollback.Checkpoint(ctx, "save"); err != nil {
		return workspace.Outcome{}, err
	}
	return take(ctx, l.inside(b.record.Workspace), 2*b.record.Limits.Disk)
}

func (l *live) inside(top string) workspace.Inside {
	return workspace.Inside{Git: git.Through(l.gitIn(top)), Top: top, Read: l.conn.Read}
}

// gitIn runs git inside, without the variables that the caller set.
func (l *live) gitIn(dir string) git.Runner {
	return func(ctx context.Context, call git.Call) (int, error) {
		command := sandbox.Command{Argv: append([]string{"git"}, call.Args...), Dir: dir, Env: make(map[string]string), Unlisted: true}
		for _, variable := range call.Env {
			key, value, _ := strings.Cut(variable, "=")
			command.Env[key] = value
		}
		exit, err := l.runToEnd(ctx, command, call.Stdin, call.Stdout, call.Stderr)
		if err != nil {
			return 0, err
		}
		return exit.Code, nil
	}
}
