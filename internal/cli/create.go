package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func (a *app) create() *cobra.Command {
	var request client.CreateRequest
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Create a sandbox and print its id",
		Long: `Create a sandbox and print its id. It can run commands at once.

Left idle, or at the end of its lifetime, it is stopped and its work is saved.
paddock start brings it back. Seven days after its lifetime it is removed.`,
		Example: `  paddock create --name fix-login --memory 2G
  id=$(paddock create --code none) && paddock exec $id -- uname -a`,
		Args: takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.does(func(ctx context.Context, _ []string) error {
			request.OnIdle = cmp.Or(request.OnIdle, client.OnIdleStop)
			s, err := a.createSandbox(ctx, request, catchSignals())
			if err != nil {
				return err
			}
			return report(a, s, []string{s.ID})
		}),
	}
	addCreateFlags(cmd, &request)
	return cmd
}

func addCreateFlags(cmd *cobra.Command, r *client.CreateRequest) {
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&r.Name, "name", "", "the `NAME` of the sandbox and of its branch (default: generated)")
	f.BoolVar(&r.Trusted, "trusted", false, "a person wrote or reviewed the code, so it may share the host's kernel")
	f.StringVar(&r.Boundary, "boundary", "", "the `KIND` of boundary: gvisor, container or host (default: gvisor, or container if trusted)")
	f.StringVar(&r.Code, "code", "", "`HOW` code gets in: clone or none (default: clone, inside a git repository)")
	f.StringVar(&r.Repo, "repo", "", "the `PATH` of the checkout to clone (default: the current one)")
	f.StringVar(&r.Template, "template", "", "the `NAME` of what it starts from (default: base)")
	f.VarP(envValue(&r.Env), "env", "e", "set a variable; K alone copies yours (repeatable)")
	f.Var(value{"SRC:DST", func(text string) error {
		m, err := parseMount(text)
		r.Mounts = append(r.Mounts, m)
		return err
	}}, "mount", "show a host path inside, read-only (repeatable)")
	f.Var(parsed("N", &r.CPUs, parseCPUs), "cpus", "limit its CPUs (default: no limit)")
	f.Var(parsed("SIZE", &r.MemoryBytes, sandbox.ParseSize), "memory", "limit its memory, such as 512M (default: 4G)")
	f.Var(parsed("SIZE", &r.DiskBytes, sandbox.ParseSize), "disk", "limit its disk, the workspace included (default: 20G)")
	f.Var(parsed("N", &r.Pids, parseCount), "pids", "limit its processes and threads (default: 4096)")
	f.Var(parsed("D", &r.TTLSeconds, parseSpan), "idle", "how long it may go unused (default: 15m)")
	f.Var(parsed("D", &r.LifetimeSeconds, parseSpan), "lifetime", "how long it may run, used or not (default: 8h)")
	f.StringVar(&r.OnIdle, "on-idle", "", "the `ACTION` when either time is up: stop or remove (default: remove for run without --keep, else stop)")
	f.Var(metadataValue(&r.Metadata), "metadata", "label it (repeatable)")
	offer(cmd, "boundary", "gvisor", "container", "host")
	offer(cmd, "on-idle", client.OnIdleStop, client.OnIdleRemove)
	offer(cmd, "code", "clone", "none")
	offer(cmd, "template", sandbox.BaseTemplate)
}

// createSandbox leaves nothing behind if a signal interrupts it.
func (a *app) createSandbox(ctx context.Context, request client.CreateRequest, signals <-chan os.Signal) (s client.Sandbox, err error) {
	noRepo, err := locateCode(&request)
	if err != nil {
		return s, err
	}
	if !a.IsRemote() {
		request.SearchPath = slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !utf8.ValidString(dir) })
	} else if request.Repo != "" {
		return s, errors.New("a checkout cannot be cloned to the daemon at PADDOCK_URL; use --code none, and bring files in with paddock cp")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		s, err = a.Create(ctx, request)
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
	if noRepo {
		notice("this is not a git repository, so the workspace starts empty (--code none)")
	}
	for _, text := range s.Notices {
		notice("%s", text)
	}
	return s, nil
}

// locateCode fills in the repository, and reports whether the default found none.
func locateCode(r *client.CreateRequest) (noRepo bool, err error) {
	switch {
	case strings.Contains(r.Repo, "://") || strings.HasPrefix(r.Repo, "git@"):
		return false, errors.New("--repo takes the path of a checkout, not a URL; clone the repository first")
	case r.Repo != "":
		r.Repo, err = absolute(r.Repo)
	case r.Code != string(sandbox.PlaceNone):
		if r.Repo, err = os.Getwd(); err == nil {
			r.Repo, err = filepath.EvalSymlinks(r.Repo)
		}
		if err != nil {
			return false, fmt.Errorf("the current directory cannot be read (%w); change to another, or use --code none", err)
		} else if !inCheckout(r.Repo) {
			r.Repo = ""
			return r.Code == "", nil
		}
	}
	if err == nil && !utf8.ValidString(r.Repo) {
		err = fmt.Errorf("the path %q is not UTF-8; rename it, or use --code none", r.Repo)
	}
	return false, err
}

func inCheckout(dir string) bool {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return true
		} else if dir == filepath.Dir(dir) {
			return false
		}
	}
}
