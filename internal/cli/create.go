package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func (a *app) create() *cobra.Command {
	var flags createFlags
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Create a sandbox and print its id",
		Long: `Create a sandbox and print its id. It can run commands at once.

Left idle, or at the end of its lifetime, it is stopped and its work is saved.
paddock start brings it back. Seven days after its lifetime it is removed.`,
		Example: `  paddock create --name fix-login --memory 2G
  paddock create --allow @pypi --secret OPENAI_API_KEY@api.openai.com
  id=$(paddock create --code none) && paddock exec $id -- uname -a`,
		Args: takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.does(func(ctx context.Context, _ []string) error {
			s, err := a.createSandbox(ctx, flags, defaults{onIdle: client.OnIdleStop}, catchSignals())
			if err != nil {
				return err
			}
			return report(a, s, []string{s.ID})
		}),
	}
	flags.add(cmd)
	return cmd
}

// createFlags are what the command line says about a new sandbox.
type createFlags struct {
	request  client.CreateRequest
	profile  string
	noConfig bool
	// changed reports whether a flag was given.
	changed func(name string) bool
}

func (c *createFlags) add(cmd *cobra.Command) {
	f, r := cmd.Flags(), &c.request
	c.changed = f.Changed
	f.SortFlags = false
	f.StringVar(&r.Name, "name", "", "the `NAME` of the sandbox and of its branch (default: generated)")
	f.BoolVar(&r.Trusted, "trusted", false, "a person wrote or reviewed the code, so it may share the host's kernel")
	f.StringVar(&r.Boundary, "boundary", "", "the `KIND` of boundary: gvisor, container or host (default: gvisor, or container if trusted)")
	f.StringVar(&r.Code, "code", "", "`HOW` code gets in: clone, worktree, mount or none (default: clone, inside a git repository)")
	f.StringVar(&r.Repo, "repo", "", "the `PATH` or URL of the code (default: the current checkout)")
	f.StringVar(&r.Ref, "ref", "", "start from this `REF`: a branch, tag, commit, or one such as pull/12/head")
	f.StringArrayVar(&r.Carry, "carry", nil, "copy in the ignored files that match `GLOB` (repeatable)")
	f.StringArrayVar(&r.Hide, "hide", nil, "keep out the untracked files that match `PATTERN`; !PATTERN shows a secret in a mount (repeatable)")
	f.StringArrayVar(&r.Setup, "setup", nil, "run this shell `COMMAND` inside before anything else (repeatable)")
	f.StringVar(&r.Template, "template", "", "the `NAME` of what it starts from (default: base)")
	f.VarP(envValue(&r.Env), "env", "e", "set a variable; K alone copies yours (repeatable)")
	f.Var(value{"SRC:DST", func(text string) error {
		m, err := parseMount(text)
		r.Mounts = append(r.Mounts, m)
		return err
	}}, "mount", "show a host path inside; read-only unless :rw follows (repeatable)")
	addEgressFlags(cmd, r)
	f.Var(parsed("N", &r.CPUs, parseCPUs), "cpus", "limit its CPUs (default: no limit)")
	f.Var(parsed("SIZE", &r.MemoryBytes, sandbox.ParseSize), "memory", "limit its memory, such as 512M (default: 4G)")
	f.Var(parsed("SIZE", &r.DiskBytes, sandbox.ParseSize), "disk", "limit its disk, the workspace included (default: 20G)")
	f.Var(parsed("N", &r.Pids, parseCount), "pids", "limit its processes and threads (default: 4096)")
	f.Var(parsed("D", &r.TTLSeconds, parseSpan), "idle", "how long it may go unused (default: 15m)")
	f.Var(parsed("D", &r.LifetimeSeconds, parseSpan), "lifetime", "how long it may run, used or not (default: 8h)")
	f.StringVar(&r.OnIdle, "on-idle", "", "the `ACTION` when either time is up: stop or remove (default: remove for run without --keep, else stop)")
	f.Var(metadataValue(&r.Metadata), "metadata", "label it (repeatable)")
	f.StringVar(&c.profile, "profile", "", "use the profile of this `NAME` in paddock.yaml, or a coding agent's: claude, codex or gemini")
	f.BoolVar(&c.noConfig, "no-config", false, "ignore paddock.yaml, and what paddock approve recorded")
	offerProfiles(cmd)
	offer(cmd, "boundary", "gvisor", "container", "host")
	offer(cmd, "on-idle", client.OnIdleStop, client.OnIdleRemove)
	offer(cmd, "code", "clone", "worktree", "mount", "none")
	offer(cmd, "template", sandbox.BaseTemplate)
}

// defaults are a command's own, which both flags and paddock.yaml beat.
type defaults struct {
	onIdle          string
	lifetimeSeconds float64
}

// createSandbox leaves nothing behind if a signal interrupts it.
func (a *app) createSandbox(ctx context.Context, flags createFlags, d defaults, signals <-chan os.Signal) (s client.Sandbox, err error) {
	code, err := locateCode(ctx, &flags.request)
	if err != nil {
		return s, err
	}
	request, err := a.configure(code, flags)
	if err == nil && slices.ContainsFunc(request.Secrets, hasValue) {
		err = checkPrivacy()
	}
	if err != nil {
		return s, err
	}
	request.OnIdle, request.LifetimeSeconds = cmp.Or(request.OnIdle, d.onIdle), cmp.Or(request.LifetimeSeconds, d.lifetimeSeconds)
	if !a.IsRemote() {
		request.SearchPath = slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !utf8.ValidString(dir) })
	}
	setup := request.Setup // a profile's own is not shown
	if err := a.addProfile(ctx, code, flags, &request); err != nil {
		return s, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err = a.sendCode(ctx, code, &request); err == nil {
			for _, script := range setup {
				notice("set-up: %.200s", script)
			}
			if s, err = a.Create(ctx, request); err == nil {
				err = a.checkRemoteProfile(ctx, flags, s)
			}
		}
	}()
	select {
	case <-done:
	case signal := <-signals:
		cancel()
		if <-done; err == nil {
			_, err = a.Discard(context.WithoutCancel(ctx), s.ID)
		}
		if err == nil || errors.Is(err, context.Canceled) {
			err = statusAfter(signal)
		}
	}
	if err != nil {
		return s, err
	}
	if request.Code == "" && s.Code == string(sandbox.PlaceNone) {
		notice("this is not a git repository, so the workspace starts empty (--code none)")
	}
	for _, text := range s.Notices {
		notice("%s", text)
	}
	return s, nil
}
