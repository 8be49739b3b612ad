package pulls

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/forge"
	"github.com/paddock-sandbox/paddock/internal/git"
)

// mark begins our comment, where a quotation of it cannot stand. The attempt follows, so that it outlasts the daemon's own state.
func (r *repository) mark() string {
	return fmt.Sprintf("<!-- paddock %s/%s ", r.service.File.Name, r.Name)
}

const markedAttempt = "v1 %s %s %d %d -->"

// parseAttempt reads the rest of the mark's line. Whoever may edit comments can change that, so it holds no approval.
func parseAttempt(text string) (a attempt) {
	_, err := fmt.Sscanf(text, markedAttempt, &a.Phase, &a.Commit, &a.Command, &a.AsOf)
	if err != nil || !git.IsObjectID(a.Commit) || !slices.Contains([]phase{ready, failed, expired}, a.Phase) {
		return attempt{}
	}
	return a
}

// list returns the comments, and finds ours among them: by its id, or else by its mark and its author.
func (l *look) list(ctx context.Context) ([]forge.Comment, error) {
	if l.PullRequest == 0 {
		return nil, nil
	}
	comments, err := l.forge.Comments(ctx, l.PullRequest)
	if err != nil {
		return nil, err
	}
	isMarked := func(c forge.Comment) bool { return strings.HasPrefix(c.FirstLine, l.mark()) }
	if !slices.ContainsFunc(comments, func(c forge.Comment) bool { return c.ID == l.Comment }) {
		// This is asked before the first comment too: one that could not be found again would be made twice.
		self, err := l.forge.Self(ctx)
		if err != nil {
			return nil, err
		}
		l.Comment, l.Said = 0, ""
		if i := slices.IndexFunc(comments, func(c forge.Comment) bool {
			return isMarked(c) && self != "" && strings.EqualFold(c.Author.Login, self)
		}); i >= 0 {
			if l.Comment = comments[i].ID; l.Phase == "" {
				l.attempt = parseAttempt(strings.TrimPrefix(comments[i].FirstLine, l.mark()))
			}
		}
	}
	l.listed = true
	return comments, nil
}

// say brings our comment up to date. It makes one only if it has just seen that there is none.
func (l *look) say(ctx context.Context) (err error) {
	text := l.text()
	hash := fmt.Sprintf("%.16x", sha256.Sum256([]byte(text)))
	switch {
	case l.PullRequest == 0 || hash == l.Said:
		return nil
	case l.Comment != 0:
		if err = l.forge.Edit(ctx, l.PullRequest, l.Comment, text); errors.Is(err, forge.ErrNotFound) {
			l.Comment, l.listed = 0, false
		}
	case l.Phase == removed:
		return nil
	default:
		if !l.listed {
			if _, err := l.list(ctx); errors.Is(err, forge.ErrTooLarge) {
				return nil
			} else if err != nil {
				return err
			}
			return l.say(ctx)
		}
		l.listed = false // if this fails, the forge may have made it all the same
		l.Comment, err = l.forge.Comment(ctx, l.PullRequest, text)
	}
	if l.Said = hash; err != nil {
		l.Said = ""
	}
	return err
}
