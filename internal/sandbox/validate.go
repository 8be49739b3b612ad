package sandbox

import (
	"path"
	"strings"
)

// Bounds on a request.
const (
	maxNameBytes     = 63 // a name is also the host name
	maxEnvBytes      = 256 << 10
	maxMetadataPairs = 64
	maxMetadataKey   = 128
	maxMetadataValue = 1024
	maxMounts        = 64
	maxSearchPath    = 1024
)

// Validate refuses a request that is wrong whatever the host can do.
func (r Request) Validate() error {
	if r.Name != "" {
		if err := validateName(r.Name); err != nil {
			return err
		}
	}
	if r.Template != "" && r.Template != BaseTemplate {
		return Errorf(NotFound, "there is no template %q; use %s", r.Template, BaseTemplate)
	}
	if len(r.SearchPath) > maxSearchPath {
		return Errorf(Invalid, "the search path has %d directories; the limit is %d", len(r.SearchPath), maxSearchPath)
	}
	for _, err := range []error{r.validateCode(), validateMounts(r.Mounts), validateEnv(r.Env), validateMetadata(r.Metadata)} {
		if err != nil {
			return err
		}
	}
	return r.Limits.validate()
}

func (r Request) validateCode() error {
	switch r.Code {
	case "", PlaceClone, PlaceNone:
	case "worktree", "mount":
		return Errorf(Unsupported, "code %q is not supported; use clone or none", r.Code)
	default:
		return Errorf(Invalid, "code %q is unknown; use clone or none", r.Code)
	}
	switch {
	case r.Code == PlaceClone && r.Repo == "":
		return Errorf(Invalid, "code clone needs a repository; run this inside one, name one with --repo, or use --code none")
	case r.Code == PlaceNone && r.Repo != "":
		return Errorf(Invalid, "a repository is given but code is none; leave out one of the two")
	case r.Repo != "" && (!path.IsAbs(r.Repo) || strings.ContainsRune(r.Repo, 0)):
		return Errorf(Invalid, "repo %.200q is not an absolute path; name a checkout on the daemon's host (URLs are not supported)", r.Repo)
	}
	return nil
}

// validateName admits only names that are safe as a branch, a host name and a
// command-line argument.
func validateName(name string) error {
	valid := strings.Trim(strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(name)), "-")
	valid = strings.TrimRight(valid[:min(len(valid), maxNameBytes)], "-")
	if valid == name {
		return nil
	}
	if valid == "" {
		valid = "fix-login"
	}
	return Errorf(Invalid, "the name %.80q is not valid; use up to %d lower-case letters, digits and inner hyphens, such as %s", name, maxNameBytes, valid)
}

func validateEnv(env map[string]string) error {
	total := 0
	for key, value := range env {
		if key == "" || strings.ContainsAny(key, "=\x00") || strings.ContainsRune(value, 0) {
			return Errorf(Invalid, "the variable %.80q is not valid; its name must be non-empty and free of = and NUL, and its value free of NUL", key)
		}
		size := len(key) + 1 + len(value)
		if total += size + 1; size > maxArgumentBytes || total > maxEnvBytes {
			return Errorf(Invalid, "the environment is too large (the limits are 128K for a variable and 256K in all); copy the data in as a file")
		}
	}
	return nil
}

func validateMetadata(metadata map[string]string) error {
	if len(metadata) > maxMetadataPairs {
		return Errorf(Invalid, "metadata has %d keys; the limit is %d", len(metadata), maxMetadataPairs)
	}
	for key, value := range metadata {
		if key == "" || strings.Contains(key, "=") || len(key) > maxMetadataKey || len(value) > maxMetadataValue {
			return Errorf(Invalid, "the metadata key %.80q is not valid; a key has 1 to %d bytes and no =, and a value up to %d bytes", key, maxMetadataKey, maxMetadataValue)
		}
	}
	return nil
}

func validateMounts(mounts []Mount) error {
	if len(mounts) > maxMounts {
		return Errorf(Invalid, "there are %d mounts; the limit is %d", len(mounts), maxMounts)
	}
	for _, m := range mounts {
		if !path.IsAbs(m.Source) || !path.IsAbs(m.Target) || strings.ContainsRune(m.Source+m.Target, 0) {
			return Errorf(Invalid, "the mount of %q at %q needs two absolute paths", m.Source, m.Target)
		}
		if m.Writable {
			return Errorf(Unsupported, "a writable mount of %s is not supported; mount it read-only, and copy results out with paddock cp", m.Source)
		}
	}
	return nil
}

// Within reports whether the clean absolute path p is dir or lies beneath it.
func Within(p, dir string) bool {
	return p == dir || strings.HasPrefix(p, strings.TrimSuffix(dir, "/")+"/")
}
