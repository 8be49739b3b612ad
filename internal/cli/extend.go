package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) extend() *cobra.Command {
	return &cobra.Command{
		Use:     "extend ID DURATION",
		Short:   "Move the end of a sandbox's lifetime later",
		Long:    "Move the end of a sandbox's lifetime later, counting from now if it has passed. Its idle clock runs on.",
		Example: "  paddock extend fix-login 2h",
		Args:    takes(2, 2), ValidArgsFunction: completeArgs(sandboxNames),
		RunE: a.does(func(ctx context.Context, args []string) error {
			seconds, err := parseSpan(args[1])
			if err != nil {
				return fmt.Errorf("%q is not valid; %w", args[1], err)
			}
			s, err := a.Extend(ctx, args[0], duration(seconds))
			if err != nil {
				return err
			}
			return report(a, s, []string{when(endOf(s))})
		}),
	}
}
