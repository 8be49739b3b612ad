package assemble

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/dockerfile"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/image/tree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// probeMark sets the variables apart from whatever a profile prints.
	probeMark = "<paddock-environment>"
	printEnv  = "printf '" + probeMark + "'; cat /proc/self/environ; printf '" + probeMark + "'"
	// probeScript prints the variables outside the user's shell and then inside it. A profile may
	// hang, and an interactive shell ignores SIGTERM.
	probeScript = printEnv + `
limit="timeout -s KILL 10"
$limit true >/dev/null 2>&1 || limit=
shell=$1
[ -x "$shell" ] || shell=/bin/sh
$limit "$shell" "$2" "$3" </dev/null 2>/dev/null
exit 0`
	maxProbed = 128 << 10
)

// probe returns the variables that the user's shell adds or changes when it starts as userEnvProbe says.
func (a *assembly) probe(ctx context.Context, img image.Image, facts tree.Facts, boot sandbox.Boot, how string) (map[string]string, error) {
	added := make(map[string]string)
	if how == "none" || !facts.HasShell {
		return added, nil
	} else if a.builder.Remote.Elsewhere {
		a.notice(`userEnvProbe: is not run on a cluster, so commands lack the variables that the shell's profile sets; put them in remoteEnv, and set "userEnvProbe": "none"`)
		return added, nil
	}
	account, err := facts.Account(boot.User)
	if err != nil {
		return nil, err
	}
	shell := cmp.Or(boot.Env["SHELL"], account.Shell, "/bin/sh")
	if strings.HasSuffix(shell, "/nologin") || strings.HasSuffix(shell, "/false") {
		shell = "/bin/sh"
	}
	options := cmp.Or(map[string]string{"loginShell": "-lc", "interactiveShell": "-ic"}[how], "-lic")
	out, err := a.builder.Output(ctx, img, dockerfile.Command{
		Title: "reading the shell's variables for userEnvProbe", Argv: []string{"/bin/sh", "-c", probeScript, "sh", shell, options, printEnv}, Env: boot.Env, Dir: "/", User: boot.User,
	})
	if err != nil {
		return nil, err
	}
	found, ok := readProbe(string(out))
	if !ok {
		a.notice(`userEnvProbe: %s %s did not give its variables within 10 seconds and %s, so commands lack those that its profile sets; mend the profile, or set "userEnvProbe": "none"`, shell, options, sandbox.FormatSize(maxProbed))
		return added, nil
	}
	return found, nil
}

// readProbe returns what differs between the two lists in the output of probeScript.
func readProbe(out string) (map[string]string, bool) {
	parts := strings.Split(out, probeMark)
	if len(parts) != 5 || parts[3] == "" || len(parts[3])-len(parts[1]) > maxProbed {
		return nil, false
	}
	read := func(list string) map[string]string {
		env := make(map[string]string)
		for pair := range strings.SplitSeq(list, "\x00") {
			if name, value, ok := strings.Cut(pair, "="); ok && name != "" && utf8.ValidString(pair) {
				env[name] = value
			}
		}
		return env
	}
	before, after := read(parts[1]), read(parts[3])
	if after["PATH"] != "" && before["PATH"] != "" {
		after["PATH"] = keepPath(before["PATH"], after["PATH"])
	}
	maps.DeleteFunc(after, func(name, value string) bool {
		old, had := before[name]
		return had && old == value || slices.Contains([]string{"PWD", "OLDPWD", "SHLVL", "_", "HOSTNAME"}, name)
	})
	return after, true
}

// keepPath gives back the image's directories, if a profile has replaced PATH as Debian's does.
// What the profile put before any of them stays in front.
func keepPath(ofImage, ofShell string) string {
	set := func(dirs []string) map[string]bool {
		has := make(map[string]bool, len(dirs))
		for _, dir := range dirs {
			has[dir] = true
		}
		return has
	}
	old, next := strings.Split(ofImage, ":"), strings.Split(ofShell, ":")
	inOld, inNext := set(old), set(next)
	if !slices.ContainsFunc(old, func(dir string) bool { return !inNext[dir] }) {
		return ofShell
	}
	front := max(0, slices.IndexFunc(next, func(dir string) bool { return inOld[dir] }))
	back := slices.DeleteFunc(slices.Clone(next[front:]), func(dir string) bool { return inOld[dir] })
	return strings.Join(slices.Concat(next[:front], old, back), ":")
}
