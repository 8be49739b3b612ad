package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
)

func (a *app) url() *cobra.Command {
	var request client.PreviewRequest
	var revoke bool
	cmd := &cobra.Command{
		Use: "url ID [PORT]", Short: "Print a link to a web server in a sandbox",
		Long: `Print a link to a web server in a sandbox. Whoever has the link is let in until it
expires. A request counts as use, and wakes a paused sandbox.

With no PORT, list the sandbox's links. With --revoke, take back every link to
PORT, or the one whose id is given in its place.`,
		Example: `  paddock url fix-login 5173
  paddock url fix-login 8000 --public --expires 2h
  paddock url fix-login 8000 --revoke`,
		Args: takes(1, 2), ValidArgsFunction: completeArgs(sandboxNames),
		RunE: a.does(func(ctx context.Context, args []string) (err error) {
			switch shapes := request != (client.PreviewRequest{}); {
			case revoke && shapes:
				return errors.New("--revoke makes no link, so leave out --public and --expires")
			case len(args) == 1 && (revoke || shapes):
				return fmt.Errorf("the port is missing; give it after the sandbox, as in paddock url %s 3000", args[0])
			case len(args) == 1:
				return a.listLinks(ctx, args[0])
			case revoke:
				return a.RevokePreview(ctx, args[0], args[1])
			}
			if request.Port, err = parsePort(args[1], 1); err != nil {
				return err
			}
			p, err := a.CreatePreview(ctx, args[0], request)
			if err != nil {
				return err
			} else if p.Public {
				notice("anybody who can reach this URL is let in; paddock url %s %d --revoke ends that", args[0], p.Port)
			}
			for _, text := range p.Notices {
				notice("%s", text)
			}
			return report(a, p, []string{p.URL})
		}),
	}
	cmd.Flags().BoolVar(&request.Public, "public", false, "let in anybody, with no token")
	cmd.Flags().Var(parsed("D", &request.ExpiresInSeconds, parseLinkLife), "expires", "how long the link lasts, up to 30d (default: 1d; with --public, no end)")
	cmd.Flags().BoolVar(&revoke, "revoke", false, "take links back, and end their connections")
	return cmd
}

func (a *app) listLinks(ctx context.Context, id string) error {
	list, err := a.Previews(ctx, id)
	if err != nil {
		return err
	}
	rows := [][]string{{"LINK", "PORT", "ACCESS", "EXPIRES", "MADE BY", "URL"}}
	for _, p := range list {
		access, expires := "private", "never"
		if p.Public {
			access = "public"
		}
		if !p.ExpiresAt.IsZero() {
			expires = when(p.ExpiresAt)
		}
		rows = append(rows, []string{p.ID, strconv.Itoa(p.Port), access, expires, p.CreatedBy, p.URL})
	}
	return report(a, list, rows...)
}

func parseLinkLife(text string) (float64, error) {
	const most = 30 * 24 * 60 * 60
	seconds, err := parseSpan(text)
	if err != nil || seconds > most {
		return 0, errors.New("write a duration from 1s to 30d, such as 90s, 15m or 2d")
	}
	return seconds, nil
}

func parsePort(text string, least uint64) (int, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || n < least {
		return 0, fmt.Errorf("%.80q is not a port; write a number from %d to 65535", text, least)
	}
	return int(n), nil
}
