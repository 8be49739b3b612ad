package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/version"
)

func (a *app) doctor() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Try each boundary, and say which limits hold and what to mend",
		Long: `Start a sandbox in each boundary, and one with each limit. Say which work, and what
to mend. It exits with 125 if paddock run would not work in a repository.`,
		Example: `  paddock doctor
  paddock doctor --json | jq '.boundaries[] | select(.available) | .name'`,
		Args: takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.does(func(ctx context.Context, _ []string) error {
			r, err := a.Doctor(ctx)
			if err != nil {
				return err
			}
			if err := report(a, r, findings(r)...); err != nil {
				return err
			}
			holdsUntrusted := func(b client.BoundaryReport) bool { return b.Available && b.Isolation == sandbox.OwnKernel.String() }
			if r.GitProblem != "" || !slices.ContainsFunc(r.Boundaries, holdsUntrusted) {
				return exitStatus(exitFailure)
			}
			return nil
		}),
	}
}

func findings(r client.Report) (rows [][]string) {
	for _, b := range r.Boundaries {
		if !b.Available {
			rows = append(rows, []string{b.Name, "unavailable", b.Problem})
			continue
		}
		rows = append(rows, []string{b.Name, "works", isolationText(b.Isolation)})
		if !b.RuntimeDate.IsZero() {
			rows = append(rows, []string{"", "runtime", fmt.Sprintf("%s, of %s (%s old; PADDOCK_RUNSC names a newer one)",
				b.Runtime, b.RuntimeDate.Format(time.DateOnly), span(time.Since(b.RuntimeDate)))})
		} else if b.Runtime != "" {
			rows = append(rows, []string{"", "runtime", b.Runtime})
		}
		e := b.Enforcement
		rows = append(rows, []string{"", "limits", fmt.Sprintf("cpus: %s, memory: %s, disk: %s, pids: %s", e.CPUs, e.Memory, e.Disk, e.Pids)})
		for _, problem := range b.LimitProblems {
			rows = append(rows, []string{"", "", problem})
		}
		if b.LimitsFix != "" {
			rows = append(rows, []string{"", "", "for every limit, " + b.LimitsFix})
		}
		gives := map[bool]string{true: "yes", false: "unsupported"}
		rows = append(rows, []string{"", "code", fmt.Sprintf("independent copy: %s, guarded mount: %s", gives[b.IndependentCopy], gives[b.GuardedMount])})
	}
	git, daemon := []string{"git", "works", r.Git}, []string{"daemon", "works", r.Version}
	if r.GitProblem != "" {
		git = []string{"git", "unavailable", r.GitProblem}
	}
	if r.Version != version.Version {
		daemon = []string{"daemon", "differs", fmt.Sprintf("it is %s and this command is %s; run paddock daemon stop", r.Version, version.Version)}
	}
	base := []string{"base", "works", "it has the host's bash, python3 and git"}
	if len(r.BaseLacks) > 0 {
		base = []string{"base", "lacks", strings.Join(r.BaseLacks, ", ") + ": it borrows programs from /usr, so install them with the host's package manager, or use --image"}
	}
	return append(rows, git, base, daemon, []string{"disk", "free", sandbox.FormatSize(r.FreeBytes)})
}
