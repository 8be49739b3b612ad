package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/config"
)

// approveResult is the JSON of approve.
type approveResult struct {
	Repo     string            `json:"repo"`
	Trusted  bool              `json:"trusted"`
	Approved []approvedSetting `json:"approved"`
	// Revoked is set if --revoke found something to withdraw.
	Revoked bool `json:"revoked,omitempty"`
}

type approvedSetting struct {
	// Profile is "" for the top level.
	Profile string `json:"profile"`
	Flag    string `json:"flag"`
	Effect  string `json:"effect"`
	config.Position
}

func (a *app) approve() *cobra.Command {
	var flags createFlags
	var revoke, dryRun bool
	cmd := &cobra.Command{
		Use:   "approve",
		Short: "Allow what paddock.yaml loosens, and print it",
		Long: `Allow the settings of paddock.yaml that loosen the boundary, and print them:
hosts to reach, your secrets and variables, mounts, ignored files, snapshots,
higher limits, and whatever runs on the host. The approval is for this checkout and
exactly these settings. It never extends to a pull request's ref.`,
		Example: `  paddock approve --dry-run
  paddock approve
  paddock approve --trusted`,
		Args: takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.does(func(ctx context.Context, _ []string) error {
			c, err := locateCode(ctx, &flags.request)
			if err != nil {
				return err
			} else if c.isURL || c.pullRequest {
				return errors.New("neither a URL nor a pull request's ref can be approved; pass its settings to run or create as flags")
			}
			store, err := a.approvalOf(c)
			if err != nil {
				return err
			} else if revoke {
				return a.revoke(store)
			}
			return a.grant(c, flags, store, dryRun)
		}),
	}
	f, r := cmd.Flags(), &flags.request
	f.SortFlags, flags.changed = false, f.Changed
	f.BoolVar(&dryRun, "dry-run", false, "only print what would be approved")
	f.BoolVar(&r.Trusted, "trusted", false, "also record that you trust whatever this checkout holds, as --trusted does for one run")
	f.BoolVar(&revoke, "revoke", false, "withdraw this checkout's approval and your trust in it")
	f.StringVar(&flags.profile, "profile", "", "approve only the profile of this `NAME` (default: the top level and every profile)")
	f.StringVar(&r.Boundary, "boundary", "", "with `host`, also allow the file's commands and variables under --boundary host")
	f.StringVar(&r.Repo, "repo", "", "the `PATH` of the checkout (default: the current one)")
	f.StringVar(&r.Ref, "ref", "", "read the file from this `REF` (default: the working tree)")
	for _, other := range []string{"dry-run", "trusted", "profile", "boundary", "ref"} {
		cmd.MarkFlagsMutuallyExclusive("revoke", other)
	}
	cmd.MarkFlagsMutuallyExclusive("trusted", "ref")
	offerProfiles(cmd)
	offer(cmd, "boundary", "host")
	return cmd
}

func (a *app) revoke(store approval.Store) error {
	found, err := store.Revoke()
	if err != nil {
		return err
	}
	if found {
		notice("%s is no longer approved or trusted", store.Repo)
	} else {
		notice("%s had no approval", store.Repo)
	}
	return report(a, approveResult{Repo: store.Repo, Approved: []approvedSetting{}, Revoked: found})
}

func (a *app) grant(c code, flags createFlags, store approval.Store, dryRun bool) error {
	onHost := flags.request.Boundary == "host"
	if !onHost && flags.request.Boundary != "" {
		return errors.New("only the host boundary needs an approval of its own; leave out --boundary")
	}
	file, err := config.Load(c.read)
	if err != nil {
		return err
	} else if file.Name == "" && !flags.changed("trusted") {
		return fmt.Errorf("there is no %s in %s; write one with paddock init", config.FileName, c.repo)
	}
	record, err := store.Load()
	if err != nil {
		return err
	}
	if flags.changed("trusted") {
		record.Trusted = flags.request.Trusted
	}
	if flags.profile == "" || record.Profiles == nil {
		record.Profiles = make(map[string][]config.Grant)
	}
	result := approveResult{Repo: c.repo, Trusted: record.Trusted, Approved: []approvedSetting{}}
	var rows [][]string
	for _, profile := range profilesFor(file, flags.profile) {
		settings, err := selectProfile(file, profile)
		if err != nil {
			return err
		}
		delete(record.Profiles, profile)
		for _, l := range settings.Locate(a.placeOf(c)).Loosenings(onHost || settings.OnHost()) {
			record.Profiles[profile] = append(record.Profiles[profile], l.Grant)
			result.Approved = append(result.Approved, approvedSetting{profile, l.Flag, l.Effect, l.At})
			rows = append(rows, []string{cmp.Or(profile, topLevel), l.At.String(), l.Effect, l.Flag})
		}
	}
	if !dryRun {
		if err := store.Save(record); err != nil {
			return err
		}
	}
	if record.Trusted {
		rows = append(rows, []string{"(all)", "your word", "lets whatever is checked out share the host's kernel", "--trusted"})
	}
	switch {
	case len(rows) == 0:
		notice("nothing here loosens the boundary, so nothing needs approval")
	case dryRun:
		notice("nothing is recorded; without --dry-run this is approved:")
	default:
		notice("approved for %s:", c.repo)
	}
	return report(a, result, rows...)
}

// topLevel stands in a list of profiles for none.
const topLevel = "(top level)"

// profilesFor returns the profile named, or else "" for the top level and then all of them.
func profilesFor(file config.File, named string) []string {
	if named != "" {
		return []string{config.ProfileName(inFile(file, named))}
	}
	return append([]string{""}, file.Profiles()...)
}
