package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/server/mcp"
)

func (a *app) mcp() *cobra.Command {
	var create createFlags
	var web mcpHTTPFlags
	var sweep bool
	config := mcp.Config{MaxSandboxes: mcp.DefaultSandboxes, MaxOutput: mcp.DefaultOutput, Log: notice}
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve sandboxes to a coding agent over the Model Context Protocol",
		Long: `Serve sandboxes to a coding agent over the Model Context Protocol, on standard input
and output, or with --listen over HTTP.

The agent gets tools to create sandboxes, run commands, read and edit files, and
save its work to a branch. Each sandbox is made as paddock create would make it with
these flags, and with paddock.yaml as it is now. No tool can change that, or reach a
sandbox that the agent did not make. When the agent goes, its sandboxes are saved
and removed.

Over HTTP, every request must bear the token in PADDOCK_MCP_TOKEN.`,
		Example: `  claude mcp add paddock -- paddock mcp --allow @npm
  paddock mcp --repo ~/src/app --memory 2G --max-sandboxes 2
  PADDOCK_MCP_TOKEN=$(cat token) paddock mcp --listen 7421`,
		Args: takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.does(func(ctx context.Context, _ []string) error {
			if sweep {
				return a.sweep(ctx, os.Stdin)
			} else if err := web.prepare(create.changed); err != nil {
				return err
			}
			backend, err := a.newMCPBackend(ctx, create)
			if err != nil {
				return err
			}
			defer backend.sweeper.close()
			config.Client, config.Backend = a.Client, backend
			return untilSignal(ctx, func(ctx context.Context) error {
				if create.changed("listen") {
					return web.serve(ctx, a, config)
				} else if isTerminal(os.Stdin) {
					notice("waiting for an MCP client on standard input; paddock mcp --help says how to give this to one")
				}
				return mcp.ServeStdio(ctx, config, os.Stdin, os.Stdout)
			})
		}),
	}
	f := cmd.Flags()
	f.Var(parsed("N", &config.MaxSandboxes, parseUpTo(1000)), "max-sandboxes", "how many sandboxes one client may have at a time (default: 8)")
	f.Var(parsed("SIZE", &config.MaxOutput, parseOutputSize), "max-output", "how much output, or of a file or a diff, one result holds (default: 24K)")
	web.add(cmd)
	create.add(cmd)
	f.Lookup("name").Usage = "start the name of each sandbox, and so of its branch, with this `PREFIX`"
	f.Lookup("on-idle").Usage = "the `ACTION` when a sandbox is idle: pause, stop or remove (default: pause)"
	f.Lookup("rebuild").Usage = "for the first sandbox, " + f.Lookup("rebuild").Usage
	f.BoolVar(&sweep, sweepFlag, false, "")
	cobra.CheckErr(f.MarkHidden(sweepFlag))
	return cmd
}

// untilSignal ends serve's context at a signal, and waits for it unless another comes.
func untilSignal(ctx context.Context, serve func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	signals, done := catchSignals(), make(chan error, 1)
	go func() { done <- serve(ctx) }()
	select {
	case err := <-done:
		return err
	case <-signals:
		cancel()
	}
	select {
	case err := <-done:
		return err
	case signal := <-signals:
		notice("any sandboxes that are left are being saved and removed in the background")
		return statusAfter(signal)
	}
}

func parseUpTo(most int64) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := parseCount(text)
		if err != nil || n > most {
			return 0, fmt.Errorf("write a whole number from 1 to %d", most)
		}
		return int(n), nil
	}
}

func parseOutputSize(text string) (int, error) {
	size, err := sandbox.ParseSize(text)
	if err != nil || size < mcp.LeastOutput || size > mcp.MostOutput {
		return 0, errors.New("write a size from 1K to 1M, such as 48K")
	}
	return int(size), nil
}
