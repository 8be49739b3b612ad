package devcontainer

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/services"
)

// flag is one of a docker command's, with its long name.
type flag struct {
	at          *node
	name, value string
}

func (f flag) String() string { return strings.TrimSuffix(f.name+"="+f.value, "=") }

// flags reads Docker's arguments. A word that belongs to no flag is returned as a name.
func (r *reader) flags(n *node) (all []flag) {
	long := map[string]string{"-e": "--env", "-u": "--user", "-v": "--volume", "-p": "--publish", "-m": "--memory", "--net": "--network"}
	bare := []string{"--privileged", "--init", "--rm", "--read-only", "--use-api-socket"}
	words := r.list(n)
	for i := 0; i < len(words); i++ {
		f, hasValue := flag{at: words[i], name: strings.TrimSpace(r.scalar(words[i]))}, true
		word := f.name
		if cut := strings.IndexAny(word, "= "); len(word) > 2 && long[word[:2]] != "" && cut != 2 {
			f.name, f.value = word[:2], word[2:]
		} else if hasValue = cut >= 0; hasValue {
			f.name, f.value = word[:cut], strings.TrimLeft(word[cut+1:], " ")
		}
		if !hasValue && strings.HasPrefix(word, "-") && !slices.Contains(bare, word) && i+1 < len(words) && !strings.HasPrefix(words[i+1].text, "-") {
			i++
			f.value = r.scalar(words[i])
		}
		if name, ok := long[f.name]; ok {
			f.name = name
		}
		if word != "" {
			all = append(all, f)
		}
	}
	return all
}

// runArgs returns what they set, which beats the properties that say the same, and what their --env-file sets, which does not.
func (l *loader) runArgs(n *node) (m, ofFiles Metadata) {
	m.ContainerEnv, ofFiles.ContainerEnv = make(map[string]string), make(map[string]string)
	for _, f := range l.flags(n) {
		switch f.name {
		case "--env":
			l.setVariable(f.at, "", f.value, m.ContainerEnv)
		case "--env-file":
			l.envFile(f, ofFiles.ContainerEnv)
		case "--user":
			m.ContainerUser = f.value
		case "--volume":
			m.Volumes = append(m.Volumes, l.volumes(f.at, l.volumeFlag(f.at, f.value))...)
		case "--mount":
			m.Volumes = append(m.Volumes, l.volumes(f.at, l.mountFlag(f.at, f.value))...)
		case "--tmpfs":
			target, _, _ := strings.Cut(f.value, ":")
			m.Volumes = append(m.Volumes, l.volumes(f.at, mount{kind: "tmpfs", target: target})...)
		case "--publish":
			m.Ports = append(m.Ports, l.published(f.at, f.value)...)
		case "--init": // the agent is always an init
		default:
			l.otherFlag(f)
		}
	}
	return m, ofFiles
}

// otherFlag reports one that is not applied.
func (r *reader) otherFlag(f flag) {
	what := fmt.Sprintf("%.200s", f)
	switch f.name {
	case "--privileged":
		if f.value != "false" {
			r.withholdPrivileged(f.at)
		}
	case "--cap-add":
		r.withhold(f.at, "capAdd:"+f.value, what)
	case "--security-opt":
		r.withhold(f.at, "securityOpt:"+f.value, what)
	case "--device", "--device-cgroup-rule", "--gpus":
		r.withhold(f.at, "device:"+f.value, what)
	case "--use-api-socket":
		r.withhold(f.at, services.EngineGrant, "a container engine's socket")
	case "--volumes-from":
		r.withhold(f.at, "volumes-from:"+f.value, what)
	case "--network", "--pid", "--ipc", "--uts", "--userns", "--cgroupns":
		if f.value == "host" || strings.HasPrefix(f.value, "container:") {
			r.withhold(f.at, f.name[2:]+":"+f.value, what)
		} else {
			r.unsupported(f.at, "%s has no effect", what)
		}
	case "--memory", "--cpus", "--add-host", "--name":
		r.unsupported(f.at, "%s has no effect; pass %s to paddock create", what, f.name)
	default:
		r.unsupported(f.at, "%s has no effect", what)
	}
}

// setVariable reads NAME=VALUE, or NAME alone for the host's. where is its place in another file, if it has one.
func (l *loader) setVariable(at *node, where, text string, env map[string]string) {
	name, value, given := strings.Cut(text, "=")
	if name = strings.TrimSpace(name); name == "" || strings.ContainsAny(name, " \t") || strings.ContainsRune(text, 0) || !utf8.ValidString(text) {
		l.refuse(at, "%sa variable has no name, a space in its name, or text that is not UTF-8; write NAME=VALUE", where)
		return
	} else if !given {
		l.askVariable(at, name)
		value, given = l.source.LookupEnv(name)
	}
	if given {
		env[name] = value
	}
}

// envFile reads one as Docker does: a variable on each line, with quotes as part of its value.
func (l *loader) envFile(f flag, env map[string]string) {
	name := f.value
	if !path.IsAbs(name) && !strings.HasPrefix(name, l.folders.top) {
		name = path.Join(l.folders.local(), name)
	}
	name = l.inCode(f.at, name)
	data, _ := l.read(f.at, name)
	text, _ := plainText(data) // what cannot be decoded is no variable
	for i, line := range strings.Split(string(text), "\n") {
		if line = strings.TrimLeft(line, " \t"); line != "" && line[0] != '#' && l.err == nil {
			l.setVariable(f.at, fmt.Sprintf("%.200s:%d:1: ", name, i+1), line, env)
		}
		if len(env) > maxItems {
			l.fail(f.at, "has more than %d variables; remove some", maxItems)
			return
		}
	}
}
