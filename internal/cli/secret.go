package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// removedSecret is the JSON of secret rm.
type removedSecret struct {
	Name string `json:"name"`
}

func (a *app) secret() *cobra.Command {
	var project string
	cmd := &cobra.Command{
		Use: "secret", Short: "Store, list or remove a project's secrets",
		Long: `Store, list or remove a project's secrets. Each is kept encrypted, is bound to its
hosts, and is never shown again.

A sandbox that is made with --secret NAME has a placeholder in the variable NAME.
The daemon puts the value in its place, in the headers of requests to those hosts.`,
		Example: "  paddock secret set NPM_TOKEN@registry.npmjs.org\n  paddock run --secret NPM_TOKEN -- npm ci",
	}
	cmd.PersistentFlags().StringVar(&project, "project", "", "the `NAME` of the project (default: your own)")
	cmd.AddCommand(a.setSecret(&project), &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List secrets, with their hosts", Example: "  paddock secret ls --project web",
		Args: takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.does(func(ctx context.Context, _ []string) error {
			list, err := a.Secrets(ctx, project)
			if err != nil {
				return err
			}
			return report(a, list, secretRows(list...)...)
		}),
	}, &cobra.Command{
		Use: "rm NAME...", Aliases: []string{"remove"}, Short: "Remove secrets, from running sandboxes too", Example: "  paddock secret rm NPM_TOKEN",
		Args: takes(1, many), ValidArgsFunction: completeEach(secretNames),
		RunE: a.does(func(ctx context.Context, names []string) error {
			removed, err := forEach(a, names, func(name string) (removedSecret, error) {
				if s, err := parseSecret(name); err != nil {
					return removedSecret{}, err
				} else if s.Host != "" {
					return removedSecret{}, fmt.Errorf("a secret is removed from all its hosts; write %s alone, or set it again with fewer", s.Name)
				}
				return removedSecret{name}, a.RemoveSecret(ctx, project, name)
			})
			return reportEach(a, names, removed, err)
		}),
	})
	return cmd
}

func (a *app) setSecret(project *string) *cobra.Command {
	var hosts []string
	cmd := &cobra.Command{
		Use: "set NAME@HOST...", Short: "Store a secret, in place of any of that name",
		Long: `Store a secret for one host or several, in place of any of that name. HOST may have
a port, and the path of the one git repository that it is for.

The value is never an argument. It is read from standard input if that is a pipe
or a file with something in it, or else from the variable NAME, or else asked for.`,
		Example: `  paddock secret set NPM_TOKEN@registry.npmjs.org
  gh auth token | paddock secret set GH_TOKEN@api.github.com GH_TOKEN@github.com/acme/app
  paddock secret set API_KEY --host api.example.com --project web < key.txt`,
		Args: takes(1, many), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.does(func(ctx context.Context, args []string) error {
			name, places, err := parseBinding(args, hosts)
			if err != nil {
				return err
			} else if err := checkPrivacy(); err != nil {
				return err
			}
			value, from, err := readSecret(name, os.Stdin)
			if err != nil {
				return err
			}
			s, err := a.SetSecret(ctx, *project, name, client.SetSecretRequest{Hosts: places, Value: value})
			if err != nil {
				return err
			}
			use := "use it with --secret " + s.Name
			if strings.HasPrefix(s.Name, sandbox.LoginPrefix) {
				use = "the project's pulls use it by themselves"
			}
			notice("stored the value from %s; %s", from, use)
			return report(a, s, secretRows(s)...)
		}),
	}
	cmd.Flags().StringSliceVar(&hosts, "host", nil, "a `HOST` that it may be sent to (repeatable)")
	return cmd
}

// parseBinding reads the name and the hosts of one secret. It repeats no argument that may be the value.
func parseBinding(args, hosts []string) (name string, places []string, err error) {
	first, _, _ := strings.Cut(args[0], "@")
	for i, arg := range args {
		if i > 0 && !strings.HasPrefix(arg, first+"@") {
			return "", nil, errors.New("every argument is NAME@HOST, with the one NAME; give the value on standard input, in the variable NAME, or when asked")
		}
		s, err := parseSecret(arg)
		if name = s.Name; err != nil {
			return "", nil, err
		} else if s.Host != "" {
			places = appendNew(places, s.Host)
		}
	}
	for _, host := range hosts {
		place, err := egress.ParsePlace(host)
		if err != nil {
			return "", nil, err
		}
		places = appendNew(places, place.String())
	}
	if len(places) == 0 {
		return "", nil, errors.New("a secret is bound to its hosts; write NAME@HOST, such as NPM_TOKEN@registry.npmjs.org")
	}
	return name, places, nil
}

const (
	// maxSecretInput is well above the longest value, so that what is cut off here is refused as too long.
	maxSecretInput = 128 << 10
	// maxTypedSecret is where the line editor starts to drop what is typed.
	maxTypedSecret = 4096
)

// readSecret returns a value, and where it came from.
func readSecret(name string, in *os.File) (value, from string, err error) {
	if info, err := in.Stat(); err == nil && info.Mode()&fs.ModeCharDevice == 0 {
		data, err := io.ReadAll(transform.NewReader(io.LimitReader(in, maxSecretInput), unicode.BOMOverride(transform.Nop)))
		if err != nil {
			return "", "", fmt.Errorf("read the value from standard input: %w", err)
		}
		value, from = string(data), "standard input"
	}
	if strings.TrimSpace(value) == "" {
		value, from = os.Getenv(name), "the variable "+name
	}
	if value == "" && !isTerminal(in) {
		return "", "", fmt.Errorf("there is no value for %s; pipe it in, set that variable, or run this at a terminal", name)
	} else if value == "" {
		from = "the terminal"
		if value, err = askSecret(name); err != nil {
			return "", "", err
		}
	}
	if value, err = config.CleanSecret(name, value); err == nil && strings.HasPrefix(strings.TrimPrefix(value, "export "), name+"=") {
		return "", "", fmt.Errorf("the value from %s starts with %s=; give only what follows that", from, name)
	}
	return value, from, err
}

// askSecret reads keys raw, so that Ctrl-C leaves the terminal as it was.
func askSecret(name string) (string, error) {
	restore, raw := makeRaw()
	defer restore()
	if !raw {
		return "", fmt.Errorf("the terminal cannot hide what is typed; pipe the value in, or set the variable %s", name)
	}
	value, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "").ReadPassword("Value of " + name + " (not shown): ")
	if err != nil && !errors.Is(err, term.ErrPasteIndicator) {
		fmt.Fprint(os.Stderr, "\r\n")
		return "", errors.New("no value was typed, so nothing is stored")
	} else if len(value) >= maxTypedSecret {
		return "", errors.New("the value is too long for a terminal; pipe it in")
	}
	return value, nil
}

func secretRows(list ...client.Secret) [][]string {
	rows := [][]string{{"NAME", "PROJECT", "UPDATED", "HOSTS"}}
	for _, s := range list {
		rows = append(rows, []string{s.Name, s.Project, when(s.UpdatedAt), strings.Join(s.Hosts, " ")})
	}
	return rows
}

func secretNames(ctx context.Context, c *client.Client, _ []string) (names []cobra.Completion, err error) {
	list, err := c.Secrets(ctx, "")
	for _, s := range list {
		names = append(names, cobra.CompletionWithDesc(s.Name, strings.Join(s.Hosts, " ")))
	}
	return names, err
}
