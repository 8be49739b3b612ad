package devcontainer

import (
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

// workspaceMount reads where the code is to be. A sandbox has a copy, whatever the mount's type.
func (r *reader) workspaceMount(n *node, workdir string) []services.Volume {
	code := services.Volume{Kind: services.CodeVolume, Source: "."}
	if n.kind == kindString && n.text == "" {
		r.unsupported(n, "is empty, but the sandbox has a copy of the code all the same")
		if code.Source, code.Target = r.folders.project, workdir; workdir == "/" {
			return nil
		}
		return []services.Volume{code}
	}
	m := r.mount(n)
	if !r.usable(n, m) {
		return nil
	}
	source := r.folders.hostPath(m.source)
	code.Target = path.Clean(m.target)
	if m.kind != "bind" {
		r.unsupported(n, "is not a bind; the sandbox's copy of the code is put at its target")
	} else if inside, ok := beneath(source, r.folders.top); ok {
		code.Source = inside
	} else if down, ok := beneath(r.folders.top, source); ok {
		code.Target = path.Join(code.Target, down)
		r.unsupported(n, "is a directory above the code; the sandbox has only the code, at %.200s", code.Target)
	} else {
		return r.volumes(n, m)
	}
	if m.readOnly {
		r.unsupported(n, "is read-only, but the sandbox's own copy of the code is not")
	}
	return []services.Volume{code}
}

// place chooses where the top of the code lies, so that its binds need as few links as may be.
// It reports whether there is any bind of the code.
func (f folders) place(volumes []services.Volume, workdir string) (workspace string, bound bool) {
	for _, v := range volumes {
		if v.Kind != services.CodeVolume {
			continue
		}
		top, fits := v.Target, v.Source == "."
		if !fits {
			top, fits = strings.CutSuffix(v.Target, "/"+v.Source)
		}
		// Of a part of the code, only the one that is worked in counts: ./config at /etc/config does not make /etc the top.
		switch bound = true; {
		case fits && top != "" && sandbox.Within(workdir, v.Target):
			return top, true
		case v.Source == "." && workspace == "":
			workspace = top
		}
	}
	if workspace != "" {
		return workspace, true
	}
	overlaps := func(v services.Volume) bool {
		return v.Kind != services.NamedVolume && (sandbox.Within(workspace, v.Target) || sandbox.Within(v.Target, workspace))
	}
	if workspace = f.usualWorkspace(); slices.ContainsFunc(volumes, overlaps) {
		workspace = path.Join("/code", path.Base(workspace))
	}
	return workspace, bound
}

func (f folders) usualMount() []services.Volume {
	return []services.Volume{{Kind: services.CodeVolume, Source: ".", Target: f.usualWorkspace()}}
}
