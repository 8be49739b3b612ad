package devcontainer

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/paddock-sandbox/paddock/internal/services"
)

const (
	maxFindings = 1000
	// maxItems bounds each list or object that has an effect.
	maxItems = 1024
)

// reader takes values of the expected types from a document. A nil node and null both read as
// absent. It keeps the first error, so that its callers need not check each step.
type reader struct {
	*document
	folders  folders
	findings []services.Finding
	err      error
	// foreign is set for a label or a Feature, of which nothing can be approved.
	foreign bool
}

func (r *reader) fail(n *node, format string, args ...any) {
	if r.err == nil {
		r.err = r.errorAt(n.offset, "%s %s", n.property(), fmt.Sprintf(format, args...))
	}
}

func (r *reader) add(n *node, f services.Finding) {
	if len(r.findings) >= maxFindings {
		r.fail(n, "is one of more than %d settings that are unsupported or need approval; remove some", maxFindings)
		return
	}
	if f.Property == "" {
		f.Property = n.property()
	}
	if !r.foreign {
		f.File = r.name
		f.Line, f.Column = r.position(n.offset)
	}
	r.findings = append(r.findings, f)
}

func (r *reader) unsupported(n *node, format string, args ...any) {
	r.add(n, services.Finding{Kind: services.Unsupported, Reason: fmt.Sprintf(format, args...)})
}

// refuse is for a setting of a valid file from which no sandbox can start.
func (r *reader) refuse(n *node, format string, args ...any) {
	r.add(n, services.Finding{Kind: services.Unsupported, Reason: fmt.Sprintf(format, args...), Fatal: !r.foreign})
}

// ask is for a setting that takes effect once approved.
func (r *reader) ask(n *node, grant, effect string) {
	if r.foreign {
		r.unsupported(n, "%s, which only devcontainer.json itself can ask for; it is not applied", effect)
		return
	}
	r.add(n, services.Finding{Kind: services.NeedsApproval, Reason: effect, Grant: grant})
}

// withhold is for a setting that would reach beyond the boundary. Approval lets the sandbox start without it.
func (r *reader) withhold(n *node, grant, what string) {
	if r.foreign {
		r.unsupported(n, "asks for %s, which no sandbox is given; it starts without", what)
		return
	}
	r.ask(n, grant, fmt.Sprintf("asks for %s, which no sandbox is given; with approval it starts without", what))
}

func absent(n *node) bool { return n == nil || n.kind == kindNull }

func isEmpty(n *node) bool { return len(n.items) == 0 && (n.kind == kindObject || n.kind == kindArray) }

func (r *reader) text(n *node) string {
	switch {
	case absent(n):
		return ""
	case n.kind != kindString:
		r.fail(n, "must be a string; put it in double quotes")
	case strings.ContainsRune(n.text, 0):
		r.fail(n, `has a NUL character; remove the \u0000`)
	}
	return n.text
}

// word is text for a name, in which spaces at either end mean nothing.
func (r *reader) word(n *node) string { return strings.TrimSpace(r.text(n)) }

// scalar also takes a number or a boolean, as it is written.
func (r *reader) scalar(n *node) string {
	if n != nil && (n.kind == kindNumber || n.kind == kindTrue || n.kind == kindFalse) {
		return n.text
	}
	return r.text(n)
}

func (r *reader) boolean(n *node) bool {
	if absent(n) {
		return false
	} else if n.kind != kindTrue && n.kind != kindFalse {
		r.fail(n, "must be true or false, without quotes")
	}
	return n.kind == kindTrue
}

func (r *reader) number(n *node) float64 {
	if absent(n) {
		return 0
	}
	value, err := strconv.ParseFloat(r.scalar(n), 64)
	if err != nil || !(value >= 0 && value <= 1<<20) {
		r.fail(n, "must be a number such as 4")
	}
	return value
}

func (r *reader) oneOf(n *node, valid ...string) string {
	text := r.word(n)
	for _, word := range valid {
		if strings.EqualFold(word, text) {
			return word
		}
	}
	r.fail(n, "is %.80q; write one of %s", text, strings.Join(valid, ", "))
	return ""
}

func (r *reader) children(n *node, kind hujson.Kind, shape string) []*node {
	switch {
	case absent(n), isEmpty(n): // other tools take [] for {}
	case n.kind != kind:
		r.fail(n, "must be %s", shape)
	case len(n.items) > maxItems:
		r.fail(n, "has %d items; the limit is %d", len(n.items), maxItems)
	default:
		return n.items
	}
	return nil
}

func (r *reader) list(n *node) []*node    { return r.children(n, kindArray, "an array, in [ ]") }
func (r *reader) members(n *node) []*node { return r.children(n, kindObject, "an object, in { }") }

// oneOrList reads a value that may stand for a list of one.
func (r *reader) oneOrList(n *node) []*node {
	if absent(n) || n.kind == kindArray {
		return r.list(n)
	}
	return []*node{n}
}

func (r *reader) texts(n *node) (all []string) {
	for _, item := range r.list(n) {
		all = append(all, r.scalar(item))
	}
	return all
}

// variables reads an object of names and values. Those that are null are nil.
func (r *reader) variables(n *node) map[string]*string {
	env := make(map[string]*string)
	for _, m := range r.members(n) {
		if env[m.name] = nil; m.name == "" || strings.ContainsAny(m.name, "=\x00") {
			r.fail(m, "is not a variable's name, which is not empty and has no =")
		} else if !absent(m) {
			env[m.name] = new(r.scalar(m))
		}
	}
	return env
}

// values is variables without the null ones.
func (r *reader) values(n *node) map[string]string {
	env := make(map[string]string)
	for name, value := range r.variables(n) {
		if value != nil {
			env[name] = *value
		}
	}
	return env
}

// properties has, by name, what reads each member of an object.
type properties map[string]func(*node)

// object reads each member of n, and reports those that it does not know.
func (r *reader) object(n *node, known properties) {
	fold := strings.NewReplacer("_", "", "-", "", " ", "")
	for _, m := range r.members(n) {
		if read, ok := known[m.name]; ok {
			if !absent(m) {
				read(m)
			}
			continue
		}
		hint := ""
		for name := range known {
			if strings.EqualFold(name, fold.Replace(m.name)) {
				hint = "; write " + name
			}
		}
		r.unsupported(m, "is not a property that Paddock knows, and has no effect%s", hint)
	}
}

// inert reads a property that has no effect, for the reason given.
func (r *reader) inert(reason string) func(*node) {
	return func(n *node) {
		if !isEmpty(n) {
			r.unsupported(n, "%s", reason)
		}
	}
}
