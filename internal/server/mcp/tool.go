package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/client"
)

// maxRemarks bounds what a result may hold besides MaxOutput.
const maxRemarks = 4 << 10

// effect is what a tool may do, for clients that ask before a call.
type effect int

const (
	looks effect = iota
	adds
	alters
	// runs alters, and may reach the hosts that the user allowed.
	runs
)

type tool struct {
	*sdk.Tool
	do func(ctx context.Context, c *call, arguments json.RawMessage) error
}

// call is one use of a tool, and gathers its result. That is text alone: a client
// that is given structured content too shows a model both, or only the JSON.
type call struct {
	*session
	progress *progress
	text     strings.Builder
	image    *sdk.ImageContent
}

// say adds a line.
func (c *call) say(format string, args ...any) { c.show(fmt.Sprintf(format, args...)) }

// show adds text, and ends its last line.
func (c *call) show(text string) {
	if c.text.WriteString(text); text != "" && !strings.HasSuffix(text, "\n") {
		c.text.WriteByte('\n')
	}
}

func newTool[In any](name, title string, e effect, description string, do func(*call, context.Context, In) error) tool {
	takes := parametersOf[In]()
	return tool{
		Tool: &sdk.Tool{
			Name: name, Title: title, Description: strings.Join(strings.Fields(description), " "), InputSchema: takes.schema(),
			Annotations: &sdk.ToolAnnotations{ReadOnlyHint: e == looks, DestructiveHint: new(e >= alters), OpenWorldHint: new(e == runs)},
		},
		do: func(ctx context.Context, c *call, arguments json.RawMessage) error {
			in, err := decode[In](name, takes, arguments)
			if err != nil {
				return err
			}
			return do(c, ctx, in)
		},
	}
}

// Target is the argument of every tool that is about one sandbox.
type Target struct {
	Sandbox string `json:"sandbox" doc:"The name that create or fork gave."`
}

func (t Target) sandboxName() string { return t.Sandbox }

// within makes the body of such a tool, which gets a sandbox only if it is the session's.
func within[In interface{ sandboxName() string }](do func(*call, context.Context, *box, In) error) func(*call, context.Context, In) error {
	return func(c *call, ctx context.Context, in In) error {
		b, err := c.find(in.sandboxName())
		if err != nil {
			return err
		}
		err = do(c, ctx, b, in)
		switch code := client.CodeOf(err); {
		case code == client.CodeNotFound && c.dropIfEnded(ctx, b):
			return fmt.Errorf("sandbox %s has been removed, by its clock or by the user; make another with create", b.name)
		case code == client.CodeNotRunning:
			return fmt.Errorf("%w. Only the user can start a stopped sandbox; diff, save and remove work on one, and create makes another", err)
		}
		return err
	}
}

func (s *session) handler(t tool) sdk.ToolHandler {
	return func(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		c := &call{session: s, progress: reportProgress(ctx, request)}
		defer c.progress.stop()
		ctx, leave, err := s.enter(ctx)
		if err == nil {
			defer leave()
			err = t.do(ctx, c, request.Params.Arguments)
		}
		if err != nil && s.ending.Err() != nil {
			err = errEnded
		}
		if err != nil {
			c.say("%v", err)
		}
		// Names, notices and errors can come from the sandbox too.
		whole := newExcerpt(s.MaxOutput + maxRemarks)
		whole.add([]byte(c.text.String()))
		text := whole.ends(func(int64) string { return "" })
		result := &sdk.CallToolResult{IsError: err != nil, Content: []sdk.Content{&sdk.TextContent{Text: strings.TrimSuffix(text, "\n")}}}
		if c.image != nil {
			result.Content = append(result.Content, c.image)
		}
		return result, nil
	}
}
