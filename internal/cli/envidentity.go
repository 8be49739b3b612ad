package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// identityFlags say which environment is meant. What they leave out comes from the checkout.
type identityFlags struct {
	repo, ref, app, branch string
	pullRequest            int
}

func (i *identityFlags) add(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&i.repo, "repo", "", "the `PATH` or URL of the code (default: the current checkout)")
	f.StringVar(&i.ref, "ref", "", "the `REF` of the code: a branch, tag, commit, or one such as pull/12/head (default: the working tree)")
	f.StringVar(&i.branch, "branch", "", "the `BRANCH` that it is for (default: that of --ref, or the one checked out)")
	f.Var(parsed("N", &i.pullRequest, parsePullRequest), "pull-request", "the pull request that it is for, in place of a branch")
	f.StringVar(&i.app, "app", "", "the `NAME` of the application, such as team/shop (default: from the repository's remote)")
}

func parsePullRequest(text string) (int, error) {
	n, err := strconv.ParseInt(strings.TrimLeft(strings.TrimSpace(text), "#!"), 10, 32)
	if err != nil || n < 1 {
		return 0, errors.New("write its number, such as 12")
	}
	return int(n), nil
}

// identify leaves the project to the daemon.
func (i identityFlags) identify(ctx context.Context, c code) (id environment.Identity, err error) {
	if !c.inGit && !c.isURL {
		return id, errors.New("this is not a git repository; run it in the application's checkout, or name that with --repo")
	}
	id = environment.Identity{App: i.app, Branch: strings.TrimPrefix(i.branch, "refs/heads/"), PullRequest: i.pullRequest}
	if id.App == "" {
		id.App = appOf(ctx, c)
	}
	if checkout.IsPullRequest(i.ref) {
		number, _ := strconv.Atoi(strings.Split(strings.TrimPrefix(i.ref, "refs/"), "/")[1]) // they are digits
		id.PullRequest = cmp.Or(id.PullRequest, number)
	} else if id.Branch == "" {
		id.Branch = branchOf(ctx, c, i.ref)
	}
	if id.Branch == "" && id.PullRequest == 0 {
		return id, errors.New("the code is on no branch, as with a detached HEAD or a bare commit; say what the environment is for with --branch or --pull-request")
	}
	return id, nil
}

// appOf is the same for each clone of one remote, and for each worktree of one repository.
func appOf(ctx context.Context, c code) string {
	if c.isURL {
		return appAt(c.repo)
	}
	g := git.OnHost(c.repo)
	listed, _ := g.Output(ctx, "remote") // a checkout that git cannot read is refused later
	remotes := git.Split(listed, "\n")
	if slices.Contains(remotes, "origin") {
		remotes = []string{"origin"}
	}
	if len(remotes) > 0 {
		if address, _ := g.Output(ctx, "config", "remote."+remotes[0]+".url"); sandbox.IsURL(address) || filepath.IsAbs(address) {
			return appAt(address)
		}
	}
	common, _ := g.Output(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
	return appAt(cmp.Or(common, c.repo))
}

// appAt is the path of a repository's address, as a forge names it.
func appAt(address string) string {
	const most = 253
	if u, err := url.Parse(address); err == nil && strings.Contains(address, "://") {
		address = u.Path
	} else if _, rest, _ := strings.Cut(checkout.Redact(address), ":"); sandbox.IsURL(address) {
		address = rest
	}
	name := strings.Trim(strings.TrimSuffix(path.Clean("/"+filepath.ToSlash(address)), ".git"), "/")
	return cmp.Or(sandbox.Plain(strings.ToValidUTF8(name[max(0, len(name)-most):], "")), "app")
}

// branchOf is "" for a commit that is named by no branch or tag.
func branchOf(ctx context.Context, c code, ref string) string {
	whole := ref
	if ref == "" && !c.isURL {
		whole, _ = git.OnHost(c.repo).Output(ctx, "symbolic-ref", "--quiet", "HEAD") // it may be detached
	} else if !c.isURL {
		if found, err := git.OnHost(c.repo).Output(ctx, "rev-parse", "--quiet", "--verify", "--symbolic-full-name", "--end-of-options", ref); err == nil {
			whole = found
		}
	}
	if rest, isRemote := strings.CutPrefix(whole, "refs/remotes/"); isRemote {
		_, whole, _ = strings.Cut(rest, "/")
	} else if whole == "HEAD" || git.IsObjectID(whole) {
		return ""
	}
	return strings.TrimPrefix(strings.TrimPrefix(whole, "refs/heads/"), "refs/tags/")
}

// errNoEnvironment is wrapped by the error of findEnvironment if none is as described.
var errNoEnvironment = errors.New("there is no environment")

// findEnvironment takes a name, a branch, or nothing for the checkout's own.
func (a *app) findEnvironment(ctx context.Context, i identityFlags, args []string) (none client.Environment, _ error) {
	if len(args) > 0 && args[0] == "" {
		return none, errors.New("the name is empty; give an environment's name or its branch, or leave it out for this checkout's")
	} else if len(args) > 0 && (i.branch+i.ref != "" || i.pullRequest != 0) {
		return none, errors.New("both an argument and a flag say which environment is meant; give one of them")
	}
	all, err := a.Environments(ctx, client.EnvironmentFilter{})
	if err != nil {
		return none, err
	} else if len(args) > 0 {
		if at := slices.IndexFunc(all, func(e client.Environment) bool { return e.Name == args[0] }); at >= 0 {
			return all[at], nil
		}
		i.branch = args[0]
	}
	id, err := i.identifyAlone(ctx)
	if err != nil && len(args) > 0 {
		return none, fmt.Errorf("%w named %.80q; paddock env ls lists them", errNoEnvironment, args[0])
	} else if err != nil {
		return none, err
	}
	hint := "paddock env ls lists them"
	for _, e := range all {
		switch {
		case e.App != id.App || !a.IsRemote() && e.Project != access.LocalProject:
		case id.Same(environment.Identity{App: e.App, Branch: e.Branch, PullRequest: e.PullRequest}):
			return e, nil
		case e.Branch == id.Branch && e.PullRequest != 0: // which may be of a fork's branch
			hint = fmt.Sprint("a pull request from such a branch has one, which is --pull-request ", e.PullRequest)
		}
	}
	return none, fmt.Errorf("%w for %s of %s; %s", errNoEnvironment, subjectOf(id.Branch, id.PullRequest), id.App, hint)
}

// identifyAlone fetches no code, and needs none if the flags say it all.
func (i identityFlags) identifyAlone(ctx context.Context) (environment.Identity, error) {
	if sandbox.IsURL(i.repo) || i.app != "" && (i.branch != "" || i.pullRequest != 0) {
		return i.identify(ctx, code{repo: checkout.Redact(i.repo), isURL: true})
	}
	c, err := locateCode(ctx, &client.CreateRequest{Repo: i.repo})
	if err != nil {
		return environment.Identity{}, err
	}
	return i.identify(ctx, c)
}

func subjectOf(branch string, pullRequest int) string {
	if pullRequest != 0 {
		return fmt.Sprint("#", pullRequest)
	}
	return branch
}

func environmentNames(ctx context.Context, c *client.Client, _ []string) (names []cobra.Completion, err error) {
	list, err := c.Environments(ctx, client.EnvironmentFilter{})
	for _, e := range list { // its branch may be a stranger's text, which is not for a shell
		names = append(names, cobra.CompletionWithDesc(e.Name, e.State))
	}
	return names, err
}
