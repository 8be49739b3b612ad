// Command mkroot makes DIR/debian.tar, the files of the Debian image that tests use. It needs root and mmdebstrap.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/debian"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: mkroot DIR")
		os.Exit(2)
	}
	if err := root.Make(context.Background(), filepath.Join(os.Args[1], "debian.tar")); err != nil {
		fmt.Fprintln(os.Stderr, "mkroot:", err)
		os.Exit(1)
	}
}

// unwanted matches the paths that are left out.
var unwanted = regexp.MustCompile(`^\./(` + strings.Join([]string{
	// These tell of the host, and of where the packages came from. The image has no apt.
	`(etc|var/lib|var/cache|var/log)/apt/`, `etc/(hostname|resolv\.conf)$`, `etc/ssl/(certs|private)/.`,
	// No test reads these.
	`usr/share/(doc|man|info|locale|i18n|zoneinfo/right|postgresql/[^/]+/man)/.`, `usr/lib/[^/]+/(gconv|perl/[^/]+/(CORE|auto/Encode/[A-Z]{2}))/`,
	// PostgreSQL needs LLVM only to compile queries, and it is half of its size.
	`usr/lib/[^/]+/lib(LLVM|z3)`, `usr/lib/postgresql/[^/]+/lib/(bitcode|llvmjit)`,
}, "|") + `)`)

var root = debian.Root{
	Options: []string{
		"--variant=essential", "--include=sudo,postgresql,libcap2-bin",
		`--essential-hook=mkdir -p "$1/etc/postgresql-common/createcluster.d" && echo 'create_main_cluster = false' > "$1/etc/postgresql-common/createcluster.d/none.conf"`,
	},
	Unwanted: unwanted,
}
