// Package assemble turns what a team has written about its environment into images, and into how sandboxes start from them.
package assemble

import (
	"cmp"
	"path"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/image/tree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// DefaultPath is Docker's, for an image that sets none.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Image returns how a sandbox starts from an image alone. Its entrypoint and its command are not run.
func Image(img image.Image, facts tree.Facts) (sandbox.Boot, error) {
	config := img.Config.Config
	boot := sandbox.Boot{Image: img.ID, Reference: img.Reference, User: cmp.Or(config.User, "0"), Workspace: template.Workspace, Env: map[string]string{"PATH": DefaultPath}}
	if config.WorkingDir != "" {
		boot.Workdir = path.Join("/", config.WorkingDir)
	}
	for _, variable := range config.Env {
		if name, value, ok := strings.Cut(variable, "="); ok && name != "" {
			boot.Env[name] = value
		}
	}
	_, err := facts.Account(boot.User)
	return boot, cmp.Or(err, sandbox.Request{Env: boot.Env}.Validate())
}
