package recipe

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/debian"
)

// root has apt for the sake of images that are built on it. A sandbox cannot use that.
var root = debian.Root{
	Options: []string{
		"--variant=apt",
		"--include=ca-certificates,curl,gcc,git,git-lfs,jq,less,libc6-dev,make,netbase,openssh-client,patch,procps,python3,python3-venv,unzip,xz-utils",
		// Debian's own servers replace this machine's mirrors.
		`--customize-hook=printf 'deb http://deb.debian.org/%s %s main\n' debian "$SUITE" debian "$SUITE-updates" debian-security "$SUITE-security" > "$1/etc/apt/sources.list"`,
		// The licences stay.
		`--customize-hook=find "$1/usr/share/doc" ! -type d ! -name copyright ! -xtype d -delete`,
	},
	Unwanted: regexp.MustCompile(`^\./(` + strings.Join([]string{
		// These tell of this machine.
		`etc/apt/(apt\.conf\.d/50host$|sources\.list\.d/.)`, `etc/(hostname|resolv\.conf)$`,
		// A runtime brings its own devices.
		`dev/.`,
		`usr/share/(man|info|locale|lintian)/.`, `usr/bin/[^/]*lto-dump`, `var/cache/debconf/.*-old$`,
	}, "|") + `)`),
}

// RootFile returns where Debian's files are kept in the directory cache. The name changes with their recipe.
func RootFile(cache string) string {
	sum := sha256.Sum256(fmt.Append(nil, root.Options, root.Unwanted))
	return filepath.Join(cache, fmt.Sprintf("base-%s-%x.tar", runtime.GOARCH, sum[:6]))
}

// MakeRoot makes RootFile, unless it exists.
func MakeRoot(ctx context.Context, cache string) error { return root.Make(ctx, RootFile(cache)) }

// Debian returns an image of RootFile alone.
func (b Builder) Debian(cache string) (v1.Image, error) {
	return b.extend(scratch(), func() (io.ReadCloser, error) { return os.Open(RootFile(cache)) }, func(*v1.Config) {})
}
