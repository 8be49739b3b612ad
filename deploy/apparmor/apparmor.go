// Package apparmor installs the profile that Paddock needs on hosts that
// restrict user namespaces.
package apparmor

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed paddockd
var template string

// Profile returns the name and text of the profile for the daemon at path. Each
// path has its own name, so that two installations do not displace each other.
func Profile(path string) (name, text string, err error) {
	if strings.ContainsAny(path, "\"\\*?[]{}^@\n") {
		return "", "", fmt.Errorf("AppArmor would read the path %q as a pattern; move Paddock's programs to a plainer one", path)
	}
	name = fmt.Sprintf("paddockd-%08x", crc32.ChecksumIEEE([]byte(path)))
	return name, strings.NewReplacer("@NAME@", name, "@PATH@", path).Replace(template), nil
}

// Install loads the profile for the daemon at path, and writes it to dir so that
// it is loaded at each boot. It returns the file's name.
func Install(ctx context.Context, path, dir string) (string, error) {
	name, text, err := Profile(path)
	if err != nil {
		return "", err
	}
	if os.Geteuid() != 0 {
		return "", fmt.Errorf("installing a profile needs root; run: sudo %q --install-apparmor-profile", path)
	}
	load := exec.CommandContext(ctx, "apparmor_parser", "--replace", "--skip-cache")
	load.Stdin = strings.NewReader(text)
	if out, err := load.CombinedOutput(); errors.Is(err, exec.ErrNotFound) {
		return "", errors.New("apparmor_parser is not installed, so this host needs no profile; paddock doctor shows what works")
	} else if err != nil {
		return "", fmt.Errorf("AppArmor refused the profile (%s); it needs AppArmor 4, and older versions need no profile", strings.Join(strings.Fields(string(out)), " "))
	}
	file := filepath.Join(dir, name)
	return file, os.WriteFile(file, []byte(text), 0o644)
}
