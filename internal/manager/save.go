package manager

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// saveTimeout bounds one attempt at a save, since the sandbox can make git hang.
const saveTimeout = 10 * time.Minute

// save asks the sandbox's own agent first, which spares a start. If that is
// gone or broken, a rescue sandbox does it from the files.
func (m *Manager) save(ctx context.Context, b *box, w *workspace.Workspace) (workspace.Outcome, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b.mu.Lock()
	b.abortSave = cancel
	b.mu.Unlock()

	if l := b.live; l != nil {
		b.drain(l)
		outcome, err := m.saveThrough(ctx, b, w, l)
		if _, onHost := errors.AsType[workspace.SourceError](err); err == nil || onHost || ctx.Err() != nil {
			return outcome, err
		}
		m.Log.Warn("saving through a rescue sandbox", "sandbox", b.id, "error", err)
		if err := m.halt(ctx, b, ending{reason: "its work was being saved"}); err != nil {
			return outcome, err
		}
	}
	l, err := m.launchRescue(ctx, b)
	if err != nil {
		return workspace.Outcome{}, err
	}
	return m.saveThrough(ctx, b, w, l)
}

// launchRescue starts the same boundary with none of the sandbox's settings, and an empty home.
func (m *Manager) launchRescue(ctx context.Context, b *box) (*live, error) {
	if err := m.clear(ctx, b); err != nil {
		return nil, err
	}
	if err := fstree.Unlock(workspace.Files(b.dir)); err != nil {
		return nil, err
	}
	req := sandbox.Request{Name: b.name, Repo: b.record.Repo, SearchPath: filepath.SplitList(os.Getenv("PATH")), Limits: sandbox.Limits{}.WithDefaults()}
	req.Limits.Disk = max(req.Limits.Disk, 2*b.record.Limits.Disk)
	if b.driver.Traits().OwnRoot {
		_, req.Mounts = template.Missing("git", req, m.Private)
	}
	l, err := m.launch(ctx, b, req, homeDir(runDir(b.dir)), func(top string) string { return top })
	if err != nil {
		return nil, err
	}
	b.change(b.record, l) // it is stopped, so no caller gets in
	m.supervise(b, l, req.Limits)
	return l, nil
}

func (m *Manager) saveThrough(ctx context.Context, b *box, w *workspace.Workspace, l *live) (workspace.Outcome, error) {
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
	return w.Save(ctx, l.gitIn(b.record.Workspace), 2*b.record.Limits.Disk)
}

// gitIn runs git inside, without the variables that the caller set.
func (l *live) gitIn(dir string) workspace.Runner {
	return func(ctx context.Context, call workspace.Call) (int, error) {
		command := sandbox.Command{Argv: append([]string{"git"}, call.Args...), Dir: dir, Env: make(map[string]string), Stdin: call.Stdin != nil}
		for _, variable := range call.Env {
			key, value, _ := strings.Cut(variable, "=")
			command.Env[key] = value
		}
		stream, _, err := l.conn.Start(ctx, command)
		if err != nil {
			return 0, err
		}
		defer stream.Close()
		defer context.AfterFunc(ctx, stream.Close)()
		if command.Stdin {
			go func() {
				if _, err := io.Copy(stream, call.Stdin); err == nil {
					_ = stream.CloseInput() // a broken link shows in Next
				}
			}()
		}
		for {
			event, err := stream.Next()
			switch {
			case err != nil:
				return 0, errors.Join(ctx.Err(), err)
			case event.Exit != nil:
				return event.Exit.Code, nil
			case event.Stream == sandbox.Stdout:
				_, err = call.Stdout.Write(event.Data)
			case event.Stream == sandbox.Stderr:
				_, err = call.Stderr.Write(event.Data)
			default:
				err = errors.New("some of its output was lost")
			}
			if err != nil {
				return 0, err
			}
		}
	}
}
