package template

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Nothing of a volume's may lie in systemDirs, whatever the template, and none may cover sharedDirs.
var (
	systemDirs = strings.Fields("/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /boot /run " + path.Dir(sandbox.LauncherDir))
	sharedDirs = []string{Home, "/root", "/tmp", "/var/tmp"}
)

// CheckVolumes refuses a volume whose place is not free in a root that has its mounts.
func (r *Root) CheckVolumes(volumes []sandbox.VolumeMount) error {
	taken := slices.Clone(systemDirs)
	for _, v := range volumes {
		target, why := path.Clean(v.Path), ""
		if i := slices.IndexFunc(taken, func(dir string) bool { return overlaps(target, dir) }); i >= 0 {
			why = "it overlaps " + taken[i]
		}
		if i := slices.IndexFunc(sharedDirs, func(dir string) bool { return sandbox.Within(dir, target) }); i >= 0 {
			why = "it would cover " + sharedDirs[i]
		}
		if why = cmp.Or(why, r.unfitTarget(target)); why != "" {
			return sandbox.Invalid.At("volumes", "cannot mount volume %s at %q: %s; choose another place, such as /mnt/%[1]s", v.Name, target, why)
		}
		taken = append(taken, target)
	}
	return nil
}
