package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/check"
	"github.com/paddock-sandbox/paddock/internal/config"
)

// exitMistakes is the status of a check that found something.
const exitMistakes = 1

// mistake is an item of the JSON of check.
type mistake struct {
	check.Finding
	// Profiles are those that have it. The top level is "".
	Profiles []string `json:"profiles"`
}

func (a *app) check() *cobra.Command {
	var flags createFlags
	var ignored []string
	cmd := &cobra.Command{
		Use:   "check [flags] [-- CMD...]",
		Short: "Validate paddock.yaml, and report common mistakes",
		Long: `Validate paddock.yaml, and report common mistakes in its top level and in each
profile. It takes the flags and the command of run, so that a line of CI can be
checked too. It starts nothing.

The exit status is 1 if it finds a mistake, and 125 if the file is not valid.`,
		Example: `  paddock check
  paddock check --trusted --profile e2e -- npx playwright test --headed`,
		RunE: a.does(func(ctx context.Context, command []string) error {
			for _, id := range ignored {
				if !slices.Contains(check.IDs(), id) {
					return fmt.Errorf("there is no mistake %.80q to ignore; use one of: %s", id, strings.Join(check.IDs(), ", "))
				}
			}
			mistakes, err := a.findMistakes(ctx, flags, command)
			if err != nil {
				return err
			}
			mistakes = slices.DeleteFunc(mistakes, func(m mistake) bool { return slices.Contains(ignored, m.ID) })
			if err := report(a, mistakes, mistakeLines(mistakes)...); err != nil {
				return err
			} else if len(mistakes) > 0 {
				return exitStatus(exitMistakes)
			}
			notice("found no mistakes")
			return nil
		}),
	}
	f := cmd.Flags()
	f.SetInterspersed(false)
	f.StringSliceVar(&ignored, "ignore", nil, "do not report the mistake with this `ID` (repeatable)")
	offer(cmd, "ignore", check.IDs()...)
	flags.add(cmd)
	new(commandFlags).add(cmd)
	f.Bool("keep", false, "as for run")
	return cmd
}

func (a *app) findMistakes(ctx context.Context, flags createFlags, command []string) ([]mistake, error) {
	c, err := locateCode(ctx, &flags.request)
	if err != nil {
		return nil, err
	}
	given := config.Flags(flags.request)
	if err := given.Validate(); err != nil {
		return nil, err
	}
	found, err := a.loadConfiguration(c, flags)
	if err != nil {
		return nil, err
	} else if found.file.Name == "" && !flags.needsFile() {
		notice("no %s applies, so only the flags are checked", config.FileName)
	}
	setup := check.Setup{Trusted: found.trusted, Remote: found.place.Remote, Top: found.place.Top, Command: command}
	if spec, described := found.file.Environment(); described {
		setup.Environment = &check.Environment{Spec: spec, At: found.file.EnvironmentAt, Has: c.holds}
	}
	if dir, err := os.UserHomeDir(); err == nil && !setup.Remote {
		setup.Home = dir
	}
	mistakes, seen := []mistake{}, make(map[check.Finding]int)
	for _, profile := range profilesFor(found.file, flags.profile) {
		file, err := selectProfile(found.file, profile)
		if err != nil {
			return nil, err
		}
		setup.Settings = config.Merge(file.Locate(found.place), given.Locate(found.place))
		setup.Survey()
		for _, finding := range check.Find(setup) {
			if _, known := seen[finding]; !known {
				seen[finding], mistakes = len(mistakes), append(mistakes, mistake{Finding: finding})
			}
			m := &mistakes[seen[finding]]
			m.Profiles = append(m.Profiles, profile)
		}
	}
	return mistakes, nil
}

func mistakeLines(mistakes []mistake) (rows [][]string) {
	for _, m := range mistakes {
		where := ""
		if m.Profiles[0] != "" {
			where = " (profile " + strings.Join(m.Profiles, ", ") + ")"
		}
		rows = append(rows, []string{fmt.Sprintf("%s: %s%s: %s", m.Position, m.ID, where, m.Reason)}, []string{"  fix: " + m.Fix})
	}
	return rows
}
