package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func workTools() []tool {
	return []tool{
		newTool("diff", "Show changes", looks, `Show what has changed in a sandbox's workspace since it was created, committed or not, as a unified diff.
			New files are included, and files that git ignores are not.`, within((*call).diff)),
		newTool("save", "Save to a branch", adds, `Save a sandbox's commits and uncommitted edits to the branch paddock/NAME in the user's repository.
			There is no need to commit first. The sandbox carries on, and the user's own files and branches are not touched.`, within((*call).save)),
		newTool("remove", "Remove a sandbox", alters, `Save a sandbox's work as save does, and then end its commands and remove it.
			Files outside the workspace are deleted.`, within((*call).remove)),
	}
}

const editsAreLive = "the workspace is the user's own directory, so the edits are there already"

type diffInput struct {
	Target
	NamesOnly bool  `json:"names_only,omitempty" doc:"List the changed files instead."`
	Offset    int64 `json:"offset,omitempty" range:"0 1073741824" doc:"The byte to go on from, which a result that is cut short names."`
}

func (c *call) diff(ctx context.Context, b *box, in diffInput) error {
	if b.mounted {
		return errors.New(editsAreLive + "; to see them, run git diff")
	}
	patch, err := c.openDiff(ctx, b, in.NamesOnly)
	if err != nil {
		return err
	}
	defer patch.Close()
	if size, err := io.CopyN(io.Discard, patch, in.Offset); errors.Is(err, io.EOF) {
		return fmt.Errorf("offset %d is past the end of the diff, which has %d bytes; start again without one", in.Offset, size)
	} else if err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(patch, int64(c.MaxOutput+utf8.UTFMax)))
	if err != nil {
		return err
	}
	n := fitHead(data, c.MaxOutput)
	switch c.show(escape(data[:n])); {
	case n < len(data) && in.NamesOnly:
		c.say("[more follows; call diff with names_only and offset=%d]", in.Offset+int64(n))
	case n < len(data):
		c.say("[more follows; call diff with offset=%d, or with names_only for a list of the files]", in.Offset+int64(n))
	case n == 0 && in.Offset == 0:
		c.say("nothing has changed")
	case n == 0:
		c.say("[the diff ends here]")
	}
	return nil
}

func (c *call) openDiff(ctx context.Context, b *box, namesOnly bool) (io.ReadCloser, error) {
	if !namesOnly {
		return c.Client.Diff(ctx, b.id, false)
	}
	changes, err := c.Client.Changes(ctx, b.id)
	var list strings.Builder
	for _, change := range slices.Concat(changes.Files, changes.Warnings) {
		list.WriteString(describeChange(change) + "\n")
	}
	return io.NopCloser(strings.NewReader(list.String())), err
}

func describeChange(change client.Change) string {
	text := change.Kind + " " + change.Path
	if change.From != "" {
		text = change.Kind + " " + change.From + " -> " + change.Path
	}
	if change.HostRuns != "" {
		text += " (" + change.HostRuns + ")"
	}
	return sandbox.Plain(text)
}

func (c *call) save(ctx context.Context, b *box, _ Target) error {
	saved, err := c.Backend.Save(ctx, b.id)
	if err == nil {
		c.saySaved(b, saved)
	}
	return err
}

func (c *call) saySaved(b *box, s client.Saved) {
	switch {
	case b.mounted:
		c.say(editsAreLive)
	case s.Branch != "":
		c.say("branch: %s\ncommit: %s", s.Branch, s.Commit)
	case len(s.Refs)+len(s.Modules) == 0:
		c.say("there was nothing to save to a branch")
		return
	}
	if len(s.Refs) > 0 {
		c.say("its other refs (%d) are under refs/paddock/%s/", len(s.Refs), s.ID)
	}
	for _, m := range s.Modules {
		c.say("the work in submodule %s is saved to its own repository", sandbox.Plain(m.Path))
	}
	if s.Held {
		c.say("the daemon holds this; the user fetches it by running paddock save %s in a checkout of the code", s.ID)
	}
}

func (c *call) remove(ctx context.Context, b *box, _ Target) error {
	removal, err := c.drop(ctx, b)
	if err != nil {
		return err
	}
	c.say("removed %s", b.name)
	if r := removal.Remains; r != nil && r.BundleBytes > 0 && !r.Held {
		c.say("its commits are kept as a git bundle; the user gets it with paddock recover %s", r.ID)
	} else if c.saySaved(b, removal.Saved); r != nil && r.SizeBytes > 0 {
		c.say("%s of files that git does not cover are kept; the user gets them with paddock recover %s", sandbox.FormatSize(r.SizeBytes), r.ID)
	}
	for _, change := range removal.Warnings {
		c.say("warning: %s", describeChange(change))
	}
	return nil
}
