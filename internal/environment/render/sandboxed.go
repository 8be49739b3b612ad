package render

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/environment/render/exchange"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Sandboxes is what a Renderer needs of a *manager.Manager.
type Sandboxes interface {
	Create(ctx context.Context, req sandbox.Request) (sandbox.Sandbox, error)
	FilesAs(view sandbox.FileView) manager.Files
	Exec(ctx context.Context, ref string, command sandbox.Command) (*manager.Session, error)
	Remove(ctx context.Context, ref string, discard bool) (sandbox.Removal, error)
}

const (
	// The program's places are outside the workspace and the home, so that a sandbox which expires leaves no remains.
	mounted  = "/opt/" + ProgramName
	uploaded = "/tmp/" + ProgramName
	// setUp is for a sandbox's start and the program's upload. With the timeout it is the lifetime, which ends one that a crash has left.
	setUp = 5 * time.Minute
	// overhead is the memory of the boundary and of the program's file.
	overhead = 256 * sandbox.MiB
)

func (r *Renderer) inSandbox(ctx context.Context, j *job) (sandbox.Exit, error) {
	if r.Sandboxes == nil {
		return sandbox.Exit{}, sandbox.Errorf(sandbox.Unsupported, "untrusted code is rendered in a sandbox, and there is none to be had here")
	}
	program, err := os.Open(r.Program)
	if err != nil {
		return sandbox.Exit{}, errNoProgram(err)
	}
	defer program.Close()
	// The caller chooses neither the command nor the file, so it need not be one who may run or mount any.
	c := access.From(ctx)
	c.Scopes, c.Grants = []access.Scope{access.Manage, access.Files, access.Exec}, []access.Grant{access.HostPaths}
	ctx = access.With(ctx, c)
	s, err := r.create(ctx, j.timeout)
	if err != nil {
		return sandbox.Exit{}, fmt.Errorf("make a sandbox to render untrusted code in: %w", err)
	}
	defer r.removals.Go(func() { r.remove(context.WithoutCancel(ctx), s.ID) })
	command := sandbox.Command{Argv: []string{mounted}, Stdin: true, Timeout: j.timeout + grace}
	if len(s.Mounts) == 0 {
		if command.Argv[0], err = r.provide(ctx, s.ID, program); err != nil {
			return sandbox.Exit{}, fmt.Errorf("put %s in its sandbox: %w", ProgramName, err)
		}
	}
	session, err := r.Sandboxes.Exec(ctx, s.ID, command)
	if err != nil {
		return sandbox.Exit{}, fmt.Errorf("start %s in its sandbox: %w", ProgramName, err)
	}
	return j.attend(ctx, session)
}

// provide returns the program's path in a sandbox. It uploads it unless the image has the very same.
func (r *Renderer) provide(ctx context.Context, id string, program io.ReadSeeker) (string, error) {
	files := r.Sandboxes.FilesAs(sandbox.FileView{})
	mark, err := exchange.Mark(program)
	if err != nil {
		return "", err
	} else if _, err := files.Stat(ctx, id, mark); err == nil {
		return exchange.Installed, nil
	}
	if _, err = program.Seek(0, io.SeekStart); err == nil {
		_, err = files.WriteFile(ctx, id, uploaded, new(uint32(0o755)), program)
	}
	return uploaded, err
}

// create mounts the program if it can, since an upload takes longer than all the rest. A pod can have no mount.
func (r *Renderer) create(ctx context.Context, timeout time.Duration) (sandbox.Sandbox, error) {
	req := sandbox.Request{
		Code: sandbox.PlaceNone, Metadata: map[string]string{"purpose": ProgramName},
		Mounts: []sandbox.Mount{{Source: r.Program, Target: mounted}},
		Limits: sandbox.Limits{Memory: MaxMemory + overhead},
		Clocks: sandbox.Clocks{Idle: time.Minute, Lifetime: setUp + timeout, OnIdle: sandbox.IdleRemove},
	}
	s, err := r.Sandboxes.Create(ctx, req)
	if code := sandbox.CodeOf(err); code == sandbox.Unsupported || code == sandbox.Refused || code == sandbox.Invalid {
		req.Mounts = nil
		return r.Sandboxes.Create(ctx, req)
	}
	return s, err
}

func (r *Renderer) remove(ctx context.Context, id string) {
	if _, err := r.Sandboxes.Remove(ctx, id, true); err != nil && sandbox.CodeOf(err) != sandbox.NotFound && r.Log != nil {
		r.Log.Warn("remove a sandbox that rendered; its lifetime will end it", "sandbox", id, "error", err)
	}
}

func (j *job) attend(ctx context.Context, session *manager.Session) (sandbox.Exit, error) {
	fed := make(chan struct{})
	defer func() { <-fed }()
	defer session.Close()
	defer context.AfterFunc(ctx, session.Close)()
	go func() {
		defer close(fed)
		_, _ = io.Copy(session, j.input) // its exit says more
		_ = session.CloseInput()
	}()
	for {
		switch event, err := session.Next(); {
		case err != nil:
			return sandbox.Exit{}, err
		case event.Exit != nil:
			return *event.Exit, nil
		case event.Stream != sandbox.Stdout:
			_, _ = j.complaints.Write(event.Data) // it never fails
		default:
			if _, err := j.output.Write(event.Data); err != nil {
				return sandbox.Exit{}, err
			}
		}
	}
}
