package check

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// secretPatterns name the files that a writable mount hides unless told otherwise.
var secretPatterns = strings.Fields(`.env .env.* !.env.example !.env.sample !.env.template
	.ssh .aws .gnupg .kube id_rsa id_ecdsa id_ed25519 *.key *.p12 *.pfx .netrc .pgpass .pypirc .git-credentials credentials.json`)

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
	isSocket := func(file string) bool {
		return matches(strings.Fields("docker*.sock podman.sock containerd.sock crio.sock buildkitd.sock"), file)
	}
	usual := []string{"/run/docker.sock", "/run/podman/podman.sock", "/run/containerd/containerd.sock", "/run/crio/crio.sock"}
	for _, m := range s.mounts() {
		source := m.Mount.Source
		holds := func(socket string) bool {
			return sandbox.Within(socket, source) || sandbox.Within("/var"+socket, source)
		}
		if isSocket(source) || slices.ContainsFunc(s.Files[source], isSocket) || slices.ContainsFunc(usual, holds) {
			report(m.At, fmt.Sprintf("%.200s leads to a container engine's socket, whose users can take over the host", source))
		}
	}
}

func secretVisible(s Setup, report blame) {
	hidden, secret := slices.Clone(secretPatterns), slices.Clone(secretPatterns)
	for _, h := range s.Of(config.Hide) {
		if hidden = append(hidden, h.Value); !strings.HasPrefix(h.Value, "!") {
			secret = append(secret, h.Value)
		}
	}
	for _, m := range s.mounts() {
		source := m.Mount.Source
		if matches(secret, path.Base(source)) {
			report(m.At, fmt.Sprintf("%.200s looks secret, and is mounted by name", source))
		} else if i := slices.IndexFunc(s.Files[source], func(file string) bool {
			return matches(secret, file) && (!m.Mount.Writable || !matches(hidden, file))
		}); i >= 0 {
			why := "a read-only mount hides nothing"
			if m.Mount.Writable {
				why = "a ! pattern shows it"
			}
			report(m.At, fmt.Sprintf("%.200s looks secret, and %s", path.Join(source, s.Files[source][i]), why))
		}
	}
}

// matches reads patterns as .gitignore does, but for ** in the middle of one:
// the last that fits the file or a directory above it decides.
func matches(patterns []string, file string) bool {
	for _, pattern := range slices.Backward(patterns) {
		pattern, negated := strings.CutPrefix(pattern, "!")
		pattern = strings.TrimPrefix(strings.TrimSuffix(pattern, "/"), "**/")
		anchored := strings.Contains(pattern, "/")
		for rest := file; rest != "." && rest != "/" && rest != ""; rest = path.Dir(rest) {
			name := rest
			if !anchored {
				name = path.Base(rest)
			}
			if fits, _ := path.Match(strings.TrimPrefix(pattern, "/"), name); fits { // a malformed one fits nothing
				return !negated
			}
		}
	}
	return false
}
