package mcp

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func sandboxTools() []tool {
	return []tool{
		newTool("create", "Create a sandbox", adds, `Create a sandbox with the user's code as it is now, and say what it can reach.
			It is ready for commands at once. One is enough for most tasks. Its isolation, network access and mounts are the user's choice.`, (*call).create),
		newTool("list", "List sandboxes", looks, `List the sandboxes that this session has made, with the commands that are running in them.`, (*call).list),
		newTool("fork", "Fork a sandbox", adds, `Copy a sandbox as it stands, with its edits and its installed dependencies, to try another approach.
			The original is not changed. Each copy is saved to a branch of its own.`, within((*call).fork)),
		newTool("preview", "Link to a port", adds, `Get a private link to a web server in a sandbox, for the user to open in a browser.
			Start the server with run, in the background. It may listen on localhost. To test it yourself, run curl inside.`, within((*call).preview)),
	}
}

type createInput struct {
	Name string `json:"name,omitempty" doc:"Names the sandbox and its git branch, such as fix-login: lower-case letters, digits and hyphens. The default is generated."`
}

func (c *call) create(ctx context.Context, in createInput) error {
	ctx = client.WithProgress(ctx, func(p client.Progress) { c.progress.note([]byte(p.Text)) })
	made, err := c.grow(ctx, 1, func() ([]client.Sandbox, error) {
		s, err := c.Backend.Create(ctx, in.Name, map[string]string{labelKey: c.label})
		return []client.Sandbox{s}, err
	})
	if err != nil {
		return err
	}
	s := made[0]
	c.say("sandbox: %s\nboundary: %s\nworkdir: %s\ncode: %s", s.Name, s.BoundaryLabel(), s.Workdir, describeCode(s))
	switch {
	case s.Isolation == sandbox.NoIsolation.String():
		c.say("network: the host's own, and nothing keeps a command from the user's files")
	case len(s.Allow) == 0:
		c.say("network: none")
	default:
		c.say("network: only %s", strings.Join(s.Allow, ", "))
	}
	for _, m := range s.Mounts {
		if m.Writable {
			c.say("mount: %s, where changes reach the user's files at once", m.Target)
		} else {
			c.say("mount: %s, read-only", m.Target)
		}
	}
	for _, v := range s.Volumes {
		c.say("volume: %s, which outlives the sandbox and is shared with its forks and with others", v.Path)
	}
	for _, secret := range s.Secrets {
		c.say("secret: $%s is a placeholder that works in requests to %s", secret.Name, secret.Host)
	}
	c.say("ends: %s at the latest", s.ExpiresAt.UTC().Format(time.RFC3339))
	c.sayNotices(s.Notices)
	return nil
}

func describeCode(s client.Sandbox) string {
	switch sandbox.Placement(s.Code) {
	case sandbox.PlaceNone:
		return "none; the workspace starts empty"
	case sandbox.PlaceMount:
		return "the user's own files, which edits change at once"
	}
	return "a copy of the user's repository"
}

func (c *call) sayNotices(notices []string) {
	for _, text := range notices {
		c.say("note: %s", text)
	}
}

// maxListedCommands bounds those of one sandbox.
const maxListedCommands = 20

func (c *call) list(ctx context.Context, _ struct{}) error {
	for _, b := range c.all() {
		s, err := c.Client.Get(ctx, b.id)
		if err != nil && c.dropIfEnded(ctx, b) {
			continue
		} else if err != nil {
			return err
		}
		switch s.State {
		case client.StatePaused:
			c.say("%s: paused until its next use", s.Name)
		case client.StateRunning:
			c.say("%s: running", s.Name)
			c.listCommands(ctx, b)
		default:
			c.say("%s: %s", s.Name, strings.TrimSuffix(s.State+", since "+s.Reason, ", since "))
		}
	}
	if c.text.Len() == 0 {
		c.say("this session has no sandbox; make one with create")
	}
	return nil
}

func (c *call) listCommands(ctx context.Context, b *box) {
	processes, err := c.Client.Processes(ctx, b.id)
	if err != nil {
		c.say("  its commands cannot be listed: %v", err)
	}
	running := 0
	for _, p := range processes {
		if !p.Running {
			continue
		} else if running++; running <= maxListedCommands {
			c.say("  process %d: %.100s", p.ID, sandbox.Plain(p.Command))
		}
	}
	if running > maxListedCommands {
		c.say("  and %d more", running-maxListedCommands)
	}
}

type forkInput struct {
	Target
	Name      string `json:"name,omitempty" doc:"Names the copy. Several get NAME-1, NAME-2 and so on. The default is generated."`
	Count     int    `json:"count,omitempty" range:"1 100" doc:"How many copies to make. The default is 1."`
	FilesOnly bool   `json:"files_only,omitempty" doc:"Leave out the running processes, which are otherwise copied too where that is possible."`
}

func (c *call) fork(ctx context.Context, b *box, in forkInput) error {
	request := client.ForkRequest{Name: in.Name, Count: cmp.Or(in.Count, 1), FilesOnly: in.FilesOnly}
	children, err := c.grow(ctx, request.Count, func() ([]client.Sandbox, error) { return c.Backend.Fork(ctx, b.id, request) })
	if err != nil {
		return err
	}
	for _, child := range children {
		c.say("sandbox: %s", child.Name)
	}
	if kept := children[0].Kept; kept != nil && kept.What == client.KeptMemory {
		c.say("copied: the files and the running processes of %s", b.name)
	} else {
		c.say("copied: the files of %s, and no processes", b.name)
	}
	c.sayNotices(children[0].Notices)
	return nil
}

type previewInput struct {
	Target
	Port int `json:"port" range:"1 65535" doc:"The port that the server listens on, inside the sandbox."`
}

func (c *call) preview(ctx context.Context, b *box, in previewInput) error {
	p, err := c.Client.CreatePreview(ctx, b.id, client.PreviewRequest{Port: in.Port})
	if err != nil {
		return err
	}
	c.say("%s\nWhoever has this link is let in, until %s or the sandbox's end.", p.URL, p.ExpiresAt.UTC().Format(time.RFC3339))
	c.sayNotices(p.Notices)
	return nil
}
