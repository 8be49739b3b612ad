package devcontainer

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math/big"
	"path"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxExpanded bounds the text that variables bring into one document.
const maxExpanded = 4 << 20

// folders are the places that variables name. All are written with slashes.
type folders struct {
	// top is the top of the code on the caller's machine, and project the way down to the folder that the file describes.
	top, project string
	// container is where that folder is in the sandbox.
	container string
}

func (f folders) local() string { return path.Join(f.top, f.project) }

// usualWorkspace is where the top of the code lies unless the file says otherwise.
func (f folders) usualWorkspace() string {
	return path.Join("/workspaces", cmp.Or(strings.Trim(path.Base(f.top), "/."), "workspace"))
}

// variable is one ${kind:name:fallback}.
type variable struct{ kind, name, fallback string }

// resolver returns false for a variable that is to stay as it is written, such as a shell's.
type resolver func(variable) (string, bool)

// expand replaces each variable once, and takes what it adds from budget. Once that is negative, it adds no more.
func expand(text string, budget *int, resolve resolver) string {
	if !strings.Contains(text, "${") {
		return text
	}
	var out strings.Builder
	for line := range strings.Lines(text) { // no variable spans lines
		for {
			before, rest, opened := strings.Cut(line, "${")
			inside, after, closed := strings.Cut(rest, "}")
			if !opened || !closed {
				break
			}
			var v variable
			v.kind, rest, _ = strings.Cut(inside, ":")
			v.name, v.fallback, _ = strings.Cut(rest, ":")
			out.WriteString(before)
			if value, ok := resolve(v); !ok {
				out.WriteString("${" + inside + "}")
			} else if *budget -= len(value); *budget >= 0 {
				out.WriteString(value)
			}
			line = after
		}
		out.WriteString(line)
	}
	return out.String()
}

// substitute expands every string at or beneath n.
func (r *reader) substitute(n *node, resolve func(*node, variable) (string, bool)) {
	budget := maxExpanded
	n.walk(func(n *node) {
		if n.kind != kindString || r.err != nil {
			return
		}
		if n.text = expand(n.text, &budget, func(v variable) (string, bool) { return resolve(n, v) }); budget < 0 {
			r.fail(n, "makes the file's variables add up to more than %s; use fewer", sandbox.FormatSize(maxExpanded))
		}
	})
}

// local resolves the variables that are known before there is a sandbox, other than devcontainerId.
func (r *reader) local(lookup func(string) (string, bool)) func(*node, variable) (string, bool) {
	var last *node
	var named []string // by last
	return func(n *node, v variable) (string, bool) {
		first := func(what string) bool {
			if n != last {
				last, named = n, nil
			}
			if r.err != nil || !hasEffect(n) || slices.Contains(named, what) {
				return false
			}
			named = append(named, what)
			return true
		}
		switch v.kind {
		case "localWorkspaceFolder":
			return r.folders.local(), true
		case "localWorkspaceFolderBasename":
			return strings.Trim(path.Base(r.folders.local()), "/"), true
		case "containerWorkspaceFolder":
			return r.folders.container, true
		case "containerWorkspaceFolderBasename":
			return strings.Trim(path.Base(r.folders.container), "/"), true
		case "templateOption":
			if first(v.kind + v.name) {
				r.unsupported(n, "has ${templateOption:%.80s}, which only applying the template fills in; write its value", v.name)
			}
		case "localEnv", "env":
			if v.name == "" {
				r.fail(n, "has a ${%s} with no name; write ${%[1]s:NAME}", v.kind)
			} else if first(v.name) {
				r.askVariable(n, v.name)
			}
			if value, set := lookup(v.name); set {
				return value, true
			}
			return v.fallback, true
		}
		return "", false
	}
}

func (r *reader) askVariable(n *node, name string) {
	r.ask(n, VariableGrant+name, fmt.Sprintf("reads the host's variable %.200s", name))
}

// hasEffect is false for what is only for people and editors, and so never reaches a sandbox.
func hasEffect(n *node) bool {
	for n.parent != nil && n.parent.parent != nil {
		n = n.parent
	}
	return n.name != "customizations" && n.name != "name"
}

// identity is ${devcontainerId}, computed as the specification says.
func identity(localFolder, file string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, `{"devcontainer.config_file":%s,"devcontainer.local_folder":%s}`, []byte(hujson.String(file)), []byte(hujson.String(localFolder))))
	return fmt.Sprintf("%052s", new(big.Int).SetBytes(sum[:]).Text(32))
}

func (f *File) resolveID(_ *node, v variable) (string, bool) { return f.id, v.kind == "devcontainerId" }

// Environment returns the variables of the sandbox, which are those of its image with
// containerEnv laid over them. It resolves ${containerEnv:NAME} in m's hooks and remoteEnv.
func (m *Metadata) Environment(image map[string]string) (map[string]string, error) {
	budget, env := maxExpanded, make(map[string]string)
	from := func(env map[string]string, text string) string {
		return expand(text, &budget, func(v variable) (string, bool) {
			value, set := env[v.name]
			if !set {
				value = v.fallback
			}
			return value, v.kind == "containerEnv"
		})
	}
	for name, value := range image {
		env[name] = value
	}
	for name, value := range m.ContainerEnv {
		env[name] = from(image, value)
	}
	for name, value := range m.RemoteEnv {
		if value != nil {
			m.RemoteEnv[name] = new(from(env, *value))
		}
	}
	for _, hook := range slices.Concat(m.OnCreate, m.UpdateContent, m.PostCreate, m.PostStart, m.PostAttach) {
		for _, part := range hook.Parts {
			for i, word := range part.Argv {
				part.Argv[i] = from(env, word)
			}
		}
	}
	if budget < 0 {
		return nil, sandbox.Errorf(sandbox.Invalid, "the devcontainer's ${containerEnv:…} variables add up to more than %s; use fewer", sandbox.FormatSize(maxExpanded))
	}
	return env, nil
}
