package pulls

import (
	"context"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/forge"
	"github.com/paddock-sandbox/paddock/internal/git"
)

const (
	approveWord = "approve"
	deployWord  = "deploy"
	// maxAsked bounds the users whose permission one look asks for, since anybody can write a command.
	maxAsked = 10
	// maxRefused is as many comments as a pull request can be read with.
	maxRefused = 3000
)

// parseCommand reads a comment's first line, which nothing before it can have made a quotation. Only an approval has a commit.
// That must be whole: whoever makes a commit can make another that begins with the same digits.
func parseCommand(line string) (commit string, ok bool) {
	words := strings.Fields(line)
	switch {
	case !strings.HasPrefix(line, forge.CommandWord+" "):
		return "", false
	case len(words) == 3 && words[1] == approveWord && git.IsObjectID(words[2]):
		return words[2], true
	}
	return "", len(words) == 2 && words[1] == deployWord
}

// listen finds our comment, the latest command, and an approval of the head. It goes by what the API says, and never by an event.
func (l *look) listen(ctx context.Context) error {
	comments, err := l.list(ctx)
	if err != nil {
		return err
	}
	writers := make(map[forge.User]bool)
	for _, c := range slices.Backward(comments) {
		commit, isCommand := parseCommand(c.FirstLine)
		approves := l.head.Fork && commit == l.head.Commit && c.Author.ID != l.head.Author.ID
		isNew := c.ID > max(l.Command, l.command)
		// Others than its author can edit a comment.
		if !isCommand || c.Edited || l.refused[c.ID] || c.Author.ID == 0 || commit != "" && !approves || !isNew && (!approves || l.Approved == commit) {
			continue
		}
		if _, asked := writers[c.Author]; !asked && len(writers) < maxAsked {
			if writers[c.Author], err = l.forge.CanWrite(ctx, c.Author); err != nil {
				return err
			}
		}
		if may, asked := writers[c.Author]; !may {
			if asked && len(l.refused) < maxRefused {
				l.refused[c.ID] = true
			}
			continue
		}
		if l.command = max(l.command, c.ID); approves && l.Approved != commit {
			l.Approved = commit
			l.log.Info("a fork's commit is approved", "commit", commit, "by", c.Author.Login)
		}
	}
	return nil
}
