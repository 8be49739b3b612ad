package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/client"
)

func (a *app) exec() *cobra.Command {
	var flags commandFlags
	var detach, openStdin bool
	cmd := &cobra.Command{
		Use:   "exec ID [flags] -- CMD...",
		Short: "Run a command in a sandbox",
		Long: `Run a command in a sandbox. It gets your standard input and your signals, and a
terminal if you have one. If paddock is killed, so is the command, unless it is
detached.`,
		Example: `  paddock exec fix-login -- go test ./...
  paddock exec fix-login --timeout 30s -- sh -c 'make && ./app'
  paddock exec fix-login --detach -- npm start`,
		Args: takes(1, many), ValidArgsFunction: completeArgs(sandboxNames),
	}
	cmd.RunE = a.does(func(ctx context.Context, args []string) error {
		// Flags may follow the ID, but none of the command's are ours.
		id := args[0]
		if err := cmd.Flags().Parse(args[1:]); err != nil {
			return flagError(cmd, err)
		} else if cmd.Flags().Changed("help") {
			return pflag.ErrHelp
		}
		argv := cmd.Flags().Args()
		if err := needCommand(argv, "paddock exec "+id+" -- make test"); err != nil {
			return err
		}
		start, err := flags.request(argv, a.json || detach)
		if err != nil {
			return err
		} else if !detach {
			result, err := a.foreground(ctx, id, start, catchSignals())
			a.hintAtDenials(ctx, id, result.Exit)
			return conclude(a, result, result.Exit, err)
		}
		start.OpenStdin = openStdin
		p, err := a.Detach(ctx, id, start)
		if err != nil {
			return err
		}
		tellOfStart(p)
		return report(a, p, []string{strconv.Itoa(p.ID)})
	})
	f := cmd.Flags()
	f.SetInterspersed(false)
	f.SortFlags = false
	flags.add(cmd)
	f.VarP(envValue(&flags.command.Env), "env", "e", "set a variable; K alone copies yours (repeatable)")
	f.BoolVarP(&detach, "detach", "d", false, "print its process number and leave it running")
	f.BoolVarP(&openStdin, "stdin", "i", false, "keep a detached command's input open, for paddock attach")
	return cmd
}

func needCommand(argv []string, example string) error {
	if len(argv) == 0 || argv[0] == "" {
		return fmt.Errorf("the command is missing; put it after --, as in: %s", example)
	}
	return nil
}

// commandFlags are what run, exec and shell share.
type commandFlags struct {
	command              client.Command
	terminal, noTerminal bool
}

func (c *commandFlags) add(cmd *cobra.Command) {
	f := cmd.Flags()
	f.Var(parsed("D", &c.command.TimeoutSeconds, parseSeconds), "timeout", "end the command and all it started after this long, such as 30s")
	f.StringVarP(&c.command.User, "user", "u", "", "run as this `USER` of the sandbox, such as root (default: user)")
	f.StringVarP(&c.command.Workdir, "workdir", "w", "", "run in this `DIR` of the sandbox")
	f.BoolVarP(&c.terminal, "tty", "t", false, "give it a terminal even if you have none")
	f.BoolVarP(&c.noTerminal, "no-tty", "T", false, "give it no terminal even if you have one")
}

// request describes the command. One that is unseen gets a terminal only on demand.
func (c *commandFlags) request(argv []string, unseen bool) (client.StartRequest, error) {
	if c.terminal && c.noTerminal {
		return client.StartRequest{}, errors.New("-t and -T contradict each other; give one of them")
	}
	start := client.StartRequest{Command: c.command, OpenStdin: true}
	start.Argv = argv
	if c.terminal || !c.noTerminal && !unseen && hasTerminal() {
		start.Terminal = new(terminalSize())
		for _, name := range []string{"TERM", "COLORTERM"} {
			if _, set := start.Env[name]; !set && os.Getenv(name) != "" {
				if start.Env == nil {
					start.Env = make(map[string]string)
				}
				start.Env[name] = os.Getenv(name)
			}
		}
	}
	return start, nil
}
