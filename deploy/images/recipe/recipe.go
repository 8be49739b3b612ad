// Package recipe puts together the images that a cluster needs.
package recipe

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/environment/render/exchange"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// The images' names, beneath a registry.
const (
	AgentName  = "paddock-agent"
	BaseName   = "paddock-base"
	DaemonName = "paddockd"
)

// stateDir is where the daemon's image expects a volume.
const stateDir = "/var/lib/paddock"

// user is a number, since the kubelet cannot tell from a name that it is not root.
var user = fmt.Sprintf("%d:%[1]d", sandbox.UserID)

// Builder makes images for this machine's architecture.
type Builder struct {
	// Bin holds Paddock's programs.
	Bin     string
	Version string
	// Uncompressed is quicker for a registry on the same machine.
	Uncompressed bool
}

// Agent returns the image from which each pod gets its agent.
func (b Builder) Agent() (v1.Image, error) {
	files, err := b.programs("/", "paddock-pod")
	if err != nil {
		return nil, err
	}
	return b.add(scratch(), files, func(c *v1.Config) { c.User, c.Entrypoint = user, []string{files[0].name} })
}

// Base returns a distribution's image with what the template base has, and paddock-render, which would be slow to upload for each chart.
func (b Builder) Base(distribution v1.Image) (v1.Image, error) {
	files, err := accounts(distribution)
	if err != nil {
		return nil, err
	}
	renderer, err := b.programs(filepath.Split(exchange.Installed))
	if err != nil {
		return nil, err
	}
	mark, err := exchange.Mark(bytes.NewReader(renderer[0].content))
	if err != nil {
		return nil, err
	}
	return b.add(distribution, append(files, renderer[0], file{name: mark, mode: 0o644},
		file{name: "/etc/profile", mode: 0o644, content: []byte(template.Profile)},
		file{name: template.Home + "/", mode: 0o755, owner: sandbox.UserID},
		file{name: template.Workspace + "/", mode: 0o755, owner: sandbox.UserID},
	), func(c *v1.Config) {
		c.User, c.WorkingDir, c.Entrypoint, c.Cmd = user, template.Workspace, nil, []string{"bash"}
		c.Env = withDefaults(c.Env, "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8")
	})
}

// Daemon returns the result of Base with the daemon, the programs that it starts, and its client.
func (b Builder) Daemon(base v1.Image) (v1.Image, error) {
	files, err := b.programs("/usr/local/bin", "paddock", "paddock-agent", "paddockd")
	if err != nil {
		return nil, err
	}
	return b.add(base, append(files, file{name: stateDir + "/", mode: 0o755, owner: sandbox.UserID}), func(c *v1.Config) {
		c.WorkingDir, c.Entrypoint, c.Cmd = "/", []string{"/usr/local/bin/paddockd"}, nil
		// The top of a volume belongs to root, and the daemon wants a directory of its own.
		c.Env = withDefaults(c.Env, "PADDOCK_HOME="+stateDir+"/home")
	})
}

func withDefaults(env []string, defaults ...string) []string {
	for _, setting := range defaults {
		name, _, _ := strings.Cut(setting, "=")
		if !slices.ContainsFunc(env, func(other string) bool { return strings.HasPrefix(other, name+"=") }) {
			env = append(env, setting)
		}
	}
	return env
}

func (b Builder) programs(dir string, names ...string) (files []file, _ error) {
	for _, name := range names {
		source := filepath.Join(b.Bin, name)
		content, err := os.ReadFile(source)
		if err != nil {
			return nil, fmt.Errorf("%w; run make build", err)
		}
		program, err := elf.NewFile(bytes.NewReader(content))
		if err != nil || slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			return nil, fmt.Errorf("%s is not a static Linux program; run make build", source)
		}
		files = append(files, file{name: filepath.Join(dir, name), mode: 0o755, content: content})
	}
	return files, nil
}
