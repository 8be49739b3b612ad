package sandbox

import (
	"path"
	"regexp"
	"strings"
	"time"
)

// Volume is a named directory of a project. It outlives sandboxes, and several may mount it at once.
type Volume struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Project string `json:"project"`
	Owner   string `json:"owner"` // who made it
	// Limit is what it may hold, if its project's quota has room for that.
	Limit     int64     `json:"limit_bytes"`
	CreatedAt time.Time `json:"created_at"`
	// Bytes is what it held when it was last measured.
	Bytes int64 `json:"-"`
	// MountedBy names the sandboxes that have it, in any state.
	MountedBy []string `json:"-"`
}

// VolumeRequest asks for a volume. Zero values take defaults, except for Name.
type VolumeRequest struct {
	Name, Project string
	Limit         int64
}

// VolumeMount shows a volume of its project inside a sandbox, which may change it.
type VolumeMount struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

const (
	// DefaultVolumeLimit is that of a volume for which none was asked.
	DefaultVolumeLimit = 20 * GiB
	maxVolumeMounts    = 16
	maxVolumeName      = 128
	maxVolumePath      = 255
)

// Validate refuses a request that is wrong whatever the project has.
func (r VolumeRequest) Validate() error {
	if r.Limit != 0 && (r.Limit < 16*MiB || r.Limit > 64*TiB) {
		return Invalid.At("limit_bytes", "the limit is %d bytes; give a size from 16M to 64T, such as 10G", r.Limit)
	}
	return validateVolumeName("name", r.Name)
}

// validateVolumeName admits more than ValidateName, since a volume's is never a branch or a host.
func validateVolumeName(field, name string) error {
	if len(name) > maxVolumeName || !regexp.MustCompile(`^\w[\w-]*$`).MatchString(name) {
		return Invalid.At(field, "%.80q cannot name a volume; use up to %d letters, digits, underscores and hyphens, with no hyphen first, such as build-cache", name, maxVolumeName)
	}
	return nil
}

func validateVolumeMounts(mounts []VolumeMount) error {
	if len(mounts) > maxVolumeMounts {
		return Invalid.At("volumes", "there are %d volumes; a sandbox can mount %d", len(mounts), maxVolumeMounts)
	}
	for _, m := range mounts {
		if err := validateVolumeName("volumes", m.Name); err != nil {
			return err
		} else if !path.IsAbs(m.Path) || strings.ContainsRune(m.Path, 0) || len(m.Path) > maxVolumePath {
			return Invalid.At("volumes", "cannot mount volume %s at %.80q; give an absolute path of up to %d bytes, such as /mnt/%[1]s", m.Name, m.Path, maxVolumePath)
		}
	}
	return nil
}
