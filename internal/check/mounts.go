package check

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/hazard"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func (s Setup) isHome(dir string) bool {
	return slices.Contains([]string{"/", "/root", "/home", "/Users", "~", "~/"}, dir) || path.Dir(dir) == "/home" || path.Dir(dir) == "/Users" ||
		s.Home != "" && sandbox.Within(s.Home, dir)
}

func homeMounted(s Setup, report blame) {
	for _, m := range s.mounts() {
		if s.isHome(m.Mount.Source) {
			report(m.At, fmt.Sprintf("%.200s holds a whole home directory, with its keys and tokens", m.Mount.Source))
		}
	}
}

func engineSocketMounted(s Setup, report blame) {
	usual := []string{"/run/docker.sock", "/run/podman/podman.sock", "/run/containerd/containerd.sock", "/run/crio/crio.sock"}
	for _, m := range s.mounts() {
		source := m.Mount.Source
		holds := func(socket string) bool {
			return sandbox.Within(socket, source) || sandbox.Within("/var"+socket, source)
		}
		if sandbox.IsEngineSocket(source) || slices.ContainsFunc(s.Files[source], sandbox.IsEngineSocket) || slices.ContainsFunc(usual, holds) {
			report(m.At, fmt.Sprintf("%.200s leads to a container engine's socket, whose users can take over the host", source))
		}
	}
}

// samples are named like secrets, and hold none.
const samples = "!.env.example !.env.sample !.env.template"

func secretVisible(s Setup, report blame) {
	for _, m := range s.mounts() {
		if file, why := s.visibleSecret(m); file != "" {
			report(m.At, fmt.Sprintf("%.200s looks secret, and %s", file, why))
		}
	}
}

// visibleSecret returns the first secret file that a mount shows, or "".
func (s Setup) visibleSecret(m config.Setting) (file, why string) {
	hidden, secret := []string{}, strings.Fields(samples)
	for _, h := range s.Of(config.Hide) {
		if hidden = append(hidden, h.Value); !strings.HasPrefix(h.Value, "!") {
			secret = append(secret, h.Value)
		}
	}
	source := m.Mount.Source
	if name := path.Base(source); hazard.IsSecret(name, false, secret) || hazard.IsSecret(name, true, secret) {
		return source, "is mounted by name"
	}
	i := slices.IndexFunc(s.Files[source], func(file string) bool {
		return hazard.IsSecret(file, false, secret) && (!m.Mount.Writable || !hazard.IsSecret(file, false, hidden))
	})
	switch {
	case i < 0:
		return "", ""
	case m.Mount.Writable:
		return path.Join(source, s.Files[source][i]), "a ! pattern shows it"
	}
	return path.Join(source, s.Files[source][i]), "a read-only mount hides nothing"
}
