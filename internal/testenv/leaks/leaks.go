// Package leaks looks, from the host, for what sandboxes have left behind.
package leaks

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
)

// Find lists the files, cgroups, mounts and processes of the sandboxes of a daemon's data directory.
func Find(data string, ids []string) []string {
	found, _ := filepath.Glob(filepath.Join(data, "sandboxes", "*")) // the patterns are well formed
	cgroups := cgroup.Discover()
	for _, id := range ids {
		for _, dir := range cgroups.Plan("paddock-"+id, cgroup.Limits{CPUs: 1, Memory: 1, Pids: 1}).Paths() {
			if _, err := os.Stat(dir); err == nil {
				found = append(found, dir)
			}
		}
	}
	if mounts, _ := os.ReadFile("/proc/self/mountinfo"); strings.Contains(string(mounts), data) { // without it nothing could have started
		found = append(found, "a mount")
	}
	// A runtime or an agent has its log open, and a command on the host its workspace.
	links, _ := filepath.Glob("/proc/[0-9]*/fd/2")
	dirs, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range append(links, dirs...) {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, data) {
			found = append(found, link+" -> "+target)
		}
	}
	return found
}
