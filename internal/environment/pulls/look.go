package pulls

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/forge"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxSetbacks is how often a deployment is tried while the daemon has no room for it, or its cluster is away.
const maxSetbacks = 6

// look is one round of reading how things stand, and of making them match.
type look struct {
	*worker
	reopenedAt int64
	// needed is set for a baseline that a pull request is about to be laid over.
	needed bool

	head   forge.PullRequest
	env    environment.Environment
	exists bool
	// listed is set once it is known whether there is a comment of ours.
	listed bool
	// command is the id of the latest comment that asks for a deployment and may.
	command int64
}

func (l *look) take(ctx context.Context) (err error) {
	if l.head, err = l.read(ctx); err != nil {
		return err
	} else if err := l.observe(ctx); err != nil {
		return err
	} else if why := l.unwanted(l.head); why != "" {
		return l.remove(ctx, why)
	}
	// Without the comments, only what does not depend on them can be done.
	unheard := l.listen(ctx)
	if errors.Is(unheard, forge.ErrTooLarge) {
		l.log.Warn("the comments of a pull request cannot be read, so no command in them counts", "error", unheard)
		unheard = nil
	} else if unheard != nil && l.Phase == "" {
		return unheard
	}
	switch {
	case l.needsApproval(l.head) && l.Approved != l.head.Commit:
		l.Phase, l.Cause = waiting, ""
	case l.isDue():
		if err := l.deploy(ctx); err != nil || l.Phase == deploying {
			return err
		}
	case l.Phase == ready && l.isGone():
		l.Phase = expired
	case l.Phase == expired && !l.isGone() && l.env.Commit == l.Commit: // somebody has brought it up by hand
		l.Phase = ready
	}
	return errors.Join(unheard, l.say(ctx))
}

// read gives a baseline as if it were a pull request. What has been deleted is closed.
func (w *worker) read(ctx context.Context) (head forge.PullRequest, err error) {
	if w.PullRequest != 0 {
		head, err = w.forge.PullRequest(ctx, w.PullRequest)
	} else if slices.Contains(w.Grants.Baselines, w.Branch) {
		head = forge.PullRequest{Open: true, Branch: w.Branch, Ref: "refs/heads/" + w.Branch}
		head.Commit, err = w.forge.Branch(ctx, w.Branch)
	}
	if errors.Is(err, forge.ErrNotFound) {
		return forge.PullRequest{}, nil
	}
	return head, err
}

func (l *look) observe(ctx context.Context) (err error) {
	l.env, err = l.service.Environments.Get(l.asCaller(ctx, true), l.identity(l.target, "").Name())
	if l.exists = err == nil; sandbox.CodeOf(err) == sandbox.NotFound {
		return nil
	}
	return err
}

func (l *look) isGone() bool { return !l.exists || l.env.State == environment.Removing }

// unwanted says why there is to be no environment, or is empty.
func (w *worker) unwanted(head forge.PullRequest) string {
	switch {
	case !head.Open:
		return "it is closed"
	case w.PullRequest == 0:
	case head.Fork && w.Forks == settings.ForksIgnore:
		return "forks get none here"
	case head.Draft && w.SkipDrafts:
		return "it is a draft"
	case w.Label != "" && !slices.ContainsFunc(head.Labels, func(label string) bool { return strings.EqualFold(label, w.Label) }):
		return "it lacks the label " + literal(w.Label)
	}
	return ""
}

func (w *worker) needsApproval(head forge.PullRequest) bool {
	return head.Fork && w.Forks != settings.ForksDeploy
}

// isDue is never true for an event as such. So a replay, or a new title, does not bring back what has expired.
func (l *look) isDue() bool {
	return l.Commit != l.head.Commit || l.Phase == deploying || l.Phase == waiting ||
		l.command > l.Command || l.reopenedAt > l.AsOf || l.needed && l.isGone()
}

func (l *look) remove(ctx context.Context, why string) error {
	l.progress = progress{attempt: attempt{Phase: removed}, Cause: why, Comment: l.Comment, Said: l.Said}
	// While it is open, one that somebody has made by hand is theirs. Or any stranger's comment would remove it.
	if l.exists = l.exists && (!l.head.Open || l.env.Owner == l.owner()); l.exists {
		if err := l.service.Environments.Down(l.asCaller(ctx, true), l.env.Name); err != nil && sandbox.CodeOf(err) != sandbox.NotFound {
			return errors.Join(err, l.say(ctx))
		}
		l.log.Info("removed the environment of a pull request", "why", why)
		l.exists = false
	}
	if _, err := l.list(ctx); errors.Is(err, forge.ErrNotFound) {
		return nil
	} else if err != nil && !errors.Is(err, forge.ErrTooLarge) {
		return err
	}
	return l.say(ctx)
}

// deploy leaves the phase at deploying if it is to be tried again, or has been superseded.
func (l *look) deploy(ctx context.Context) error {
	if l.Phase != deploying || l.Commit != l.head.Commit {
		l.setbacks, l.Cause, l.Notices = 0, "", nil
	}
	l.attempt = attempt{Phase: deploying, Commit: l.head.Commit, Command: max(l.Command, l.command), AsOf: max(l.head.UpdatedAt.Unix(), l.reopenedAt)}
	if err := l.save(); err != nil {
		return err
	}
	_ = l.say(ctx) // it is said again afterwards, and that counts
	notices, superseded, err := l.upUnlessSuperseded(ctx)
	_, isForges := errors.AsType[forgeError](err)
	switch {
	case superseded || ctx.Err() != nil:
		return ctx.Err()
	case isForges:
		l.Cause = "the code could not be fetched, for a reason that is in the daemon's log"
		return errors.Join(err, l.say(ctx))
	case err == nil:
		l.Phase, l.Cause = ready, ""
	case mayPass(err) && l.setbacks+1 < maxSetbacks:
		l.setbacks, l.Cause = l.setbacks+1, l.causeOf(err)
		return errors.Join(err, l.say(ctx))
	default:
		l.log.Warn("the environment of a pull request failed", "commit", l.Commit, "error", err)
		l.Phase, l.Cause = failed, l.causeOf(err)
	}
	l.Notices = notices
	return l.observe(ctx)
}

func mayPass(err error) bool {
	_, slow := errors.AsType[slowError](err)
	return !slow && slices.Contains([]sandbox.Code{sandbox.Unavailable, sandbox.Full, sandbox.QuotaExceeded, sandbox.NoSpace, sandbox.Conflict}, sandbox.CodeOf(err))
}

// upUnlessSuperseded asks the forge on each event meanwhile, since an old push must not end the deployment of a newer one.
func (l *look) upUnlessSuperseded(ctx context.Context) (notices []string, superseded bool, err error) {
	work, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		notices, err = l.up(work, l.target, l.head)
	}()
	for told := false; ; told = true {
		select {
		case <-done:
			if told {
				l.nudge()
			}
			return notices, superseded, err
		case <-l.wake:
		}
		// A fork's next commit may never be approved, so the one that was goes on.
		if now, failure := l.read(ctx); failure == nil && (l.unwanted(now) != "" || now.Commit != l.head.Commit && !l.needsApproval(now)) {
			superseded = true
			cancel()
		}
	}
}
