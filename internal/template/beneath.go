package template

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// SourceOf returns the host's file that shows at a path inside, or "".
func (r *Root) SourceOf(name string) string {
	var found sandbox.Mount
	for _, m := range slices.Concat(r.System, r.Shown, r.Mounts) {
		if sandbox.Within(name, m.Target) && len(m.Target) >= len(found.Target) {
			found = m
		}
	}
	if found.Target == "" || found.Writable {
		return ""
	}
	return found.Source + name[len(found.Target):]
}

// installRecords change whenever a package manager has changed the system.
var installRecords = strings.Fields(`/var/lib/dpkg/status /var/lib/rpm/rpmdb.sqlite /usr/lib/sysimage/rpm/rpmdb.sqlite
	/var/lib/pacman/local /lib/apk/db/installed /etc/ld.so.cache`)

// Fingerprint changes when a package is installed on the host, or a program on the sandbox's PATH is added or replaced.
func (r *Root) Fingerprint() string {
	if r.Image != nil { // it shows nothing of the host's system
		return ""
	}
	hash := sha256.New()
	names := slices.Clone(installRecords)
	for _, dir := range filepath.SplitList(r.Env["PATH"]) {
		names = append(names, r.SourceOf(dir))
	}
	for _, name := range names {
		if info, err := os.Stat(name); err == nil {
			hash.Write(fmt.Appendln(nil, name, info.ModTime().UnixNano()))
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
