package devcontainer

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

// mount is one as Docker has it. Its kind is "" if it could not be read.
type mount struct {
	kind, source, target string
	readOnly             bool
}

// mount reads the object form or the text of --mount.
func (r *reader) mount(n *node) mount {
	if n.kind != kindObject {
		return r.mountFlag(n, r.text(n))
	}
	m := mount{kind: "volume"}
	r.object(n, properties{
		"type":     func(n *node) { m.kind = strings.ToLower(r.text(n)) },
		"source":   func(n *node) { m.source = r.text(n) },
		"target":   func(n *node) { m.target = r.text(n) },
		"readonly": func(n *node) { m.readOnly = r.boolean(n) },
	})
	return m
}

// mountFlag reads type=bind,source=/a,target=/b, which is a line of CSV.
func (r *reader) mountFlag(n *node, text string) mount {
	lines := csv.NewReader(strings.NewReader(text))
	lines.TrimLeadingSpace = true
	records, err := lines.ReadAll()
	if err != nil || len(records) != 1 {
		r.refuse(n, "is not a mount; write one such as type=volume,source=cache,target=/cache")
		return mount{}
	}
	m := mount{kind: "volume"}
	for _, field := range records[0] {
		key, value, _ := strings.Cut(field, "=")
		switch key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value); key {
		case "type":
			m.kind = strings.ToLower(value)
		case "source", "src":
			m.source = value
		case "target", "dst", "destination":
			m.target = value
		case "readonly", "ro":
			m.readOnly = !strings.EqualFold(value, "false") && value != "0"
		case "", "consistency": // Docker on Linux does nothing with it either
		default:
			r.unsupported(n, "has the option %.80s, which has no effect", key)
		}
	}
	return m
}

// volumeFlag reads the [SOURCE:]TARGET[:OPTIONS] of --volume.
func (r *reader) volumeFlag(n *node, text string) mount {
	var lead string // the way to the code may have a colon, as on Windows
	if strings.HasPrefix(text, r.folders.top) {
		lead = r.folders.top
	}
	parts := strings.Split(text[len(lead):], ":")
	if parts[0] = lead + parts[0]; len(parts) == 1 {
		return mount{kind: "volume", target: text}
	}
	m := mount{kind: "volume", source: parts[0], target: parts[1]}
	if strings.Contains(m.source, "/") || strings.HasPrefix(m.source, ".") {
		m.kind = "bind"
	}
	for option := range strings.SplitSeq(strings.Join(parts[2:], ":"), ",") {
		if option == "ro" {
			m.readOnly = true
		} else if !slices.Contains([]string{"", "rw", "cached", "delegated", "consistent"}, option) {
			r.unsupported(n, "has the option %.80s, which has no effect", option)
		}
	}
	return m
}

// hostPath is a bind's source. Docker runs in the project's folder.
func (f folders) hostPath(source string) string {
	if source == "." || source == ".." || strings.HasPrefix(source, "./") || strings.HasPrefix(source, "../") {
		return path.Join(f.local(), source)
	}
	return path.Clean(source)
}

// beneath returns the way down from dir to name, which is "." if they are the same.
func beneath(name, dir string) (string, bool) {
	if !sandbox.Within(name, dir) {
		return "", false
	}
	return cmp.Or(strings.TrimPrefix(name[len(dir):], "/"), "."), true
}

func (r *reader) usable(n *node, m mount) bool {
	if m.kind != "" && (!path.IsAbs(m.target) || path.Clean(m.target) == "/") {
		r.refuse(n, "has the target %.200q; write an absolute path other than /", m.target)
		return false
	}
	return m.kind != ""
}

// volumes returns what m comes to in a sandbox, which may be nothing.
func (r *reader) volumes(n *node, m mount) []services.Volume {
	if !r.usable(n, m) {
		return nil
	}
	v := services.Volume{Source: m.source, Target: path.Clean(m.target), ReadOnly: m.readOnly}
	switch m.kind {
	case "volume":
		if v.Kind = services.NamedVolume; m.readOnly {
			r.unsupported(n, "is a directory of the sandbox's own, which is not read-only")
		}
	case "tmpfs":
		v.Kind = services.TmpfsVolume
		r.unsupported(n, "is an ordinary directory, which is not emptied at a start")
	case "bind":
		return r.bind(n, v)
	default:
		r.refuse(n, "has the type %.80q; write bind, volume or tmpfs", m.kind)
		return nil
	}
	return []services.Volume{v}
}

func (r *reader) bind(n *node, v services.Volume) []services.Volume {
	v.Source = r.folders.hostPath(v.Source)
	if inside, ok := beneath(v.Source, r.folders.top); ok {
		v.Kind, v.Source = services.CodeVolume, inside
		r.unsupported(n, "leads to %.200q in the sandbox's own copy of the code, and not to the host's files", inside)
		return []services.Volume{v}
	}
	effect := "shows it the host's %.200s, and lets trusted code write there"
	if v.ReadOnly {
		effect = "shows it the host's %.200s"
	}
	switch {
	case services.IsEngineSocket(v.Source):
		r.withhold(n, services.EngineGrant, fmt.Sprintf("a container engine's socket at %.200s", v.Source))
	case services.IsKernelPath(v.Source):
		r.withhold(n, "device:"+v.Source, fmt.Sprintf("the host's %.200s", v.Source))
	case strings.Contains(v.Target, ":"):
		r.refuse(n, "has a colon in its target, which would make its grant stand for another source too; remove it")
	default:
		r.ask(n, v.MountGrant(), fmt.Sprintf(effect, v.Source))
		if !path.IsAbs(v.Source) {
			r.refuse(n, "has the source %.200q; write an absolute path, and see that its variables are set", v.Source)
		} else if v.Kind = services.HostVolume; !r.foreign {
			return []services.Volume{v}
		}
	}
	return nil
}
