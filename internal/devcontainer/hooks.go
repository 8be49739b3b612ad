package devcontainer

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// hooks reads a lifecycle command in any of its three forms. It returns none if there is nothing to run.
func (r *reader) hooks(n *node, origin string) []sandbox.Hook {
	hook := sandbox.Hook{Name: n.name + origin}
	if n.kind != kindObject {
		hook.Parts = r.parts(n, "")
	} else {
		for _, m := range r.members(n) {
			hook.Parts = append(hook.Parts, r.parts(m, m.name)...)
		}
	}
	if len(hook.Parts) == 0 {
		return nil
	}
	return []sandbox.Hook{hook}
}

func (r *reader) parts(n *node, name string) []sandbox.HookPart {
	switch {
	case n.kind == kindArray && len(n.items) > 0:
		return []sandbox.HookPart{{Name: name, Argv: r.texts(n)}}
	case n.kind == kindString && strings.TrimSpace(n.text) != "":
		return []sandbox.HookPart{{Name: name, Argv: []string{"/bin/sh", "-c", r.text(n)}}}
	case n.kind != kindArray && n.kind != kindString && n.kind != kindNull:
		r.fail(n, "must be a command: a string for the shell, or an array of a program and its arguments")
	}
	return nil
}

// initialize reads the command for the host. Its grant binds the text with variables resolved, since other properties feed them.
func (r *reader) initialize(n *node) []sandbox.Hook {
	hooks := r.hooks(n, "")
	if len(hooks) > 0 {
		text := n.json()
		sum := sha256.Sum256(text)
		r.ask(n, fmt.Sprintf("%s%x", commandGrant, sum[:16]), "runs on the host, outside any sandbox: "+string(text))
	}
	return hooks
}
