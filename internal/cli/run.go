package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/profile"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// runResult is the JSON of run.
type runResult struct {
	client.ExecResult
	Sandbox client.Sandbox `json:"sandbox"`
	// Removal is absent if the sandbox was kept.
	Removal *client.Removal `json:"removal,omitempty"`
	// Blocked is what it tried to reach, and was kept from.
	Blocked []client.Blocked `json:"blocked"`
}

func (a *app) run() *cobra.Command {
	var create createFlags
	var flags commandFlags
	var keep bool
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD...",
		Short: "Run a command in a new sandbox, save its work, and remove it",
		Long: `Run a command in a new sandbox, save its work, and remove it.

Inside a git repository the sandbox gets a copy, with your uncommitted edits and
without ignored files. What the command changes is saved to the branch
paddock/NAME. Your checkout is not touched.

It reaches only the hosts that you allow. Those that were blocked are named at the
end, with the flags that would allow them.

With --profile claude, codex or gemini, the command is that coding agent, unless
you name another. Arguments after -- that start with a dash go to it.`,
		Example: `  paddock run -- make test
  paddock run --allow @npm --secret NPM_TOKEN@registry.npmjs.org -- npm ci
  paddock run --profile claude -- --continue
  paddock run --name tidy --timeout 5m -- gofmt -w .
  paddock run --code none -- python3 - < script.py
  paddock run --trusted --boundary container -- sh -c 'make && ./app --check'`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(create.command(args)) == 0 && create.profile != "" {
				return fmt.Errorf("the command is missing, and only the profiles %s bring their own; put it after --", strings.Join(profile.Names(), ", "))
			}
			return needCommand(create.command(args), "paddock run -- make test")
		},
		RunE: a.does(func(ctx context.Context, args []string) error {
			start, err := flags.request(create.command(args), a.json)
			if err != nil {
				return err
			}
			var d defaults
			if keep {
				d.onIdle = client.OnIdlePause
			}
			if timeout := start.TimeoutSeconds; timeout >= sandbox.DefaultLifetime.Seconds() { // the default must not cut it short
				d.lifetimeSeconds = min(timeout+60, sandbox.MaxLifetime.Seconds())
			}
			signals := catchSignals()
			s, err := a.createSandbox(ctx, create, d, signals)
			if err != nil {
				return err
			}
			a.tellPorts(ctx, s)
			result := runResult{Sandbox: s}
			result.ExecResult, err = a.foreground(ctx, s.ID, start, signals)
			if keep {
				notice("kept sandbox %s; paddock rm %[1]s saves its work and removes it", s.Name)
			} else if removal, removeErr := a.finish(ctx, s, signals); removeErr == nil {
				result.Removal = &removal
			} else if err == nil || errors.As(err, new(exitStatus)) {
				err = removeErr
			} else if client.CodeOf(removeErr) != client.CodeNotFound {
				a.complain(removeErr)
			}
			result.Blocked = a.tellBlocked(ctx, s, result.Removal, keep, create.expects)
			return conclude(a, result, result.Exit, err)
		}),
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if own := create.command(nil); len(own) > 0 && errors.As(err, new(*pflag.NotExistError)) {
			err = fmt.Errorf("%w; put -- before the flags of %s", err, own[0])
		}
		return flagError(cmd, err)
	})
	cmd.Flags().SetInterspersed(false)
	create.add(cmd)
	flags.add(cmd)
	cmd.Flags().BoolVar(&keep, "keep", false, "leave the sandbox running afterwards, to be paused when idle")
	return cmd
}

// finish removes the sandbox. The daemon sees that through even if we leave, so
// only a Ctrl-C too many, sent at the command, must not keep us from asking.
func (a *app) finish(ctx context.Context, s client.Sandbox, signals chan os.Signal) (removal client.Removal, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		removal, err = a.remove(ctx, s.ID)
	}()
	for warned := false; ; warned = true {
		select {
		case <-done:
			if err == nil {
				announce(removal)
			}
			return removal, err
		case <-signals:
			if !warned {
				notice("saving the work of sandbox %s; interrupt again to leave that to the daemon", s.Name)
				signal.Stop(signals)
			}
		}
	}
}
