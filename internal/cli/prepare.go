package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func (a *app) buildTemplate() *cobra.Command {
	flags := createFlags{buildOnly: true}
	cmd := &cobra.Command{
		Use: "build", Short: "Run the setup of paddock.yaml now, and print the name of its template",
		Long: `Run the setup commands of paddock.yaml, even if they have a result already, and
print the name of the prepared template. Later sandboxes of this code start from
it by themselves.

Give it the flags that you will give run or create: a template is used only with
the same boundary, variables, mounts, rules and secrets. The commands of start and
--setup are not run.`,
		Example: "  paddock template build\n  paddock template build --profile ci --ref main",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.does(func(ctx context.Context, _ []string) error {
			flags.request.Rebuild = true
			s, err := a.createSandbox(ctx, flags, defaults{}, catchSignals())
			if err != nil {
				return err
			} else if _, err := a.Discard(ctx, s.ID); err != nil {
				return err
			} else if s.PreparedTemplate == "" {
				return fmt.Errorf("the commands ran, but the %s boundary cannot keep their result; choose another with --boundary", s.Boundary)
			} else if !a.json {
				return report(a, s, []string{s.PreparedTemplate})
			}
			t, err := a.Template(ctx, "", s.PreparedTemplate)
			if err != nil {
				return err
			}
			return report(a, t)
		}),
	}
	flags.add(cmd)
	cobra.CheckErr(cmd.Flags().MarkHidden("rebuild"))
	return cmd
}

// checkPrepare refuses to build what there is not, or what could not be kept.
func (c createFlags) checkPrepare(r client.CreateRequest) error {
	switch {
	case r.Rebuild && len(r.Prepare) == 0:
		return fmt.Errorf("there are no set-up commands to build a template with; list them under setup in %s, since those of start and --setup run in every sandbox", config.FileName)
	case !c.buildOnly:
	case takesSnapshot(r):
		return fmt.Errorf("a sandbox with the workspace of snapshot %s prepares no template; add --code clone to put this code on top of it", r.Template)
	case r.Code == string(sandbox.PlaceMount) || slices.ContainsFunc(r.Mounts, func(m client.Mount) bool { return m.Writable }):
		return errors.New("a template cannot keep what commands write to the host; use --code clone, and no :rw mount")
	}
	return nil
}

// patience is how long a create may take before the user hears what it may be doing.
const patience = time.Second

// createAloud creates a sandbox, and names the set-up commands that run in it: those of
// r.Prepare, and each. Only the daemon's answer says whether the first had to.
func (a *app) createAloud(ctx context.Context, r client.CreateRequest, each []string) (client.Sandbox, error) {
	tell := func(scripts []string) {
		for _, script := range scripts {
			notice("set-up: %.200s", script)
		}
	}
	if len(r.Prepare) == 0 || r.Rebuild {
		tell(slices.Concat(r.Prepare, each))
		return a.Create(ctx, r)
	}
	said := make(chan struct{})
	slow := time.AfterFunc(patience, func() {
		defer close(said)
		notice("running the set-up, or copying its result from a prepared template")
	})
	s, err := a.Create(ctx, r)
	if !slow.Stop() {
		<-said
	}
	switch {
	case err != nil:
		return s, err
	case s.Prepared == client.PreparedReused && s.PreparedTemplate == "":
		notice("template %s has the result of the set-up; --rebuild runs it again", s.Template)
	case s.Prepared == client.PreparedReused:
		notice("reused the set-up from template %s; --rebuild runs it again", s.PreparedTemplate)
	default:
		tell(r.Prepare)
	}
	tell(each)
	return s, nil
}
