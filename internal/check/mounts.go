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

func secretVisible(s Setup, report blame) {
	hidden, secret := []string{}, strings.Fields("!.env.example !.env.sample !.env.template")
	for _, h := range s.Of(config.Hide) {
		if hidden = append(hidden, h.Value); !strings.HasPrefix(h.Value, "!") {
			secret = append(secret, h.Value)
		}
	}
	for _, m := range s.mounts() {
		source := m.Mount.Source
		if name := path.Base(source); hazard.IsSecret(name, false, secret) || hazard.IsSecret(name, true, secret) {
			report(m.At, fmt.Sprintf("%.200s looks secret, and is mounted by name", source))
		} else if i := slices.IndexFunc(s.Files[source], func(file string) bool {
			return hazard.IsSecret(file, false, secret) && (!m.Mount.Writable || !hazard.IsSecret(file, false, hidden))
		}); i >= 0 {
			why := "a read-only mount hides nothing"
			if m.Mount.Writable {
				why = "a ! pattern shows it"
			}
			report(m.At, fmt.Sprintf("%.200s looks secret, and %s", path.Join(source, s.Files[source][i]), why))
		}
	}
}
