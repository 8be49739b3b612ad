// Package blueprint describes a template as a start and a list of steps, and turns those into commands and copies.
// What a caller wrote reaches a shell only as an argument. The package starts nothing itself.
package blueprint

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Bounds on a blueprint.
const (
	MaxSteps = 200
	maxText  = 64 << 10
	maxTitle = 120
)

// Blueprint is how to build a template.
type Blueprint struct {
	// Request is for the sandboxes that build it. Its Image or its Template is what they start from.
	Request sandbox.Request
	Steps   []Step
	// Fresh passes over the cache, and asks a registry for its latest.
	Fresh bool
	// Start and Ready are as in a sandbox.Startup. If both are empty, those of the template that it starts from are kept.
	Start, Ready string
}

// Step has exactly one of Run, Copy, Env, User and Dir.
type Step struct {
	Run  *Run
	Copy *Copy
	// Env is set for the later steps. A value may refer to variables, as may User, Dir, and a Copy's To and Owner.
	Env []Variable
	// User, who is added if need be, takes the later steps, and Dir, which is made if need be, is where.
	User, Dir string
	// Fresh has it and the later steps pass over the cache.
	Fresh bool
}

// Run is shell text. The default user is the present one.
type Run struct{ Script, User string }

// Copy adds uploaded files.
type Copy struct {
	// Files names the upload, and From is the path or the pattern that picked its members.
	Files, From string
	To          string
	// Owner is USER[:GROUP], and by default the present user. Mode is in octal.
	Owner, Mode string
}

// Variable is one of the environment's.
type Variable struct{ Name, Value string }

// The places that a build passes, besides its steps, which count from 1.
const (
	AtBase   = 0
	AtFinish = -1
)

const accountText = `([A-Za-z_][A-Za-z0-9_.-]{0,31}|[0-9]{1,9})`

var (
	accountPattern = regexp.MustCompile(`^` + accountText + `(:` + accountText + `)?$`)
	modePattern    = regexp.MustCompile(`^0?[0-7]{3,4}$`)
)

// Validate refuses a blueprint that no host could build.
func (b Blueprint) Validate() error {
	if len(b.Steps) > MaxSteps {
		return sandbox.Invalid.At("steps", "there are %d steps, and the limit is %d; join some commands", len(b.Steps), MaxSteps)
	}
	for i, s := range b.Steps {
		if err := s.validate(checkWrittenAccount); err != nil {
			return sandbox.Invalid.At("steps", "%s: %v", s.Title(i+1), err)
		}
	}
	return cmp.Or(checkText("the start command", b.Start), checkText("the ready command", b.Ready), b.Request.Validate())
}

func (s Step) validate(account func(string) error) error {
	switch {
	case s.Run != nil && strings.TrimSpace(s.Run.Script) == "":
		return invalid("the command is empty; give one")
	case s.Run != nil:
		return cmp.Or(checkText("the command", s.Run.Script), checkAccount(s.Run.User))
	case s.Copy != nil && s.Copy.Mode != "" && !modePattern.MatchString(s.Copy.Mode):
		return invalid("%.20q is not a mode; give one such as 0755", s.Copy.Mode)
	case s.Copy != nil:
		return cmp.Or(sandbox.ValidatePath("from", s.Copy.From), sandbox.ValidatePath("to", s.Copy.To), account(s.Copy.Owner))
	case s.User != "":
		return account(s.User)
	case s.Dir != "":
		return sandbox.ValidatePath("dir", s.Dir)
	case len(s.Env) == 0:
		return invalid("it is empty; give it a value, or leave it out")
	}
	env := make(map[string]string)
	for _, v := range s.Env {
		env[v.Name] = v.Value
	}
	return sandbox.Request{Env: env}.Validate()
}

func checkText(what, text string) error {
	if len(text) > maxText || strings.ContainsRune(text, 0) {
		return invalid("%s has a NUL or more than %s; copy it in as a script", what, sandbox.FormatSize(maxText))
	}
	return nil
}

// checkWrittenAccount leaves one that refers to variables until their values are known.
func checkWrittenAccount(written string) error {
	if reference.MatchString(written) {
		return checkText("the user", written)
	}
	return checkAccount(written)
}

func checkAccount(written string) error {
	if written != "" && !accountPattern.MatchString(written) {
		return invalid("%.80q is not a user; write USER or USER:GROUP, each a name or a number", written)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return sandbox.Errorf(sandbox.Invalid, format, args...)
}

// Title names the Nth step in one line. It leaves out the values of variables, which may be secret.
func (s Step) Title(n int) string {
	var text string
	switch {
	case s.Run != nil:
		text = "RUN " + s.Run.Script
	case s.Copy != nil:
		text = "COPY " + s.Copy.From + " " + s.Copy.To
	case s.User != "":
		text = "USER " + s.User
	case s.Dir != "":
		text = "WORKDIR " + s.Dir
	case len(s.Env) == 0:
		return fmt.Sprint("step ", n)
	default:
		text = "ENV"
		for _, v := range s.Env[:min(len(s.Env), maxTitle)] {
			text += " " + v.Name
		}
	}
	if text = strings.Join(strings.Fields(text), " "); len(text) > maxTitle {
		text = strings.ToValidUTF8(text[:maxTitle], "") + "..."
	}
	return fmt.Sprintf("step %d (%s)", n, sandbox.Plain(text))
}
