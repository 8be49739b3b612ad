package compose

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

func (c *member) volumes() error {
	for i, v := range c.config.Volumes {
		by, written := c.by.key("volumes").item(i), mapping(list(c.written["volumes"])[i])
		if !path.IsAbs(v.Target) || path.Clean(v.Target) == "/" {
			return by.errorf("has the target %.200q; give an absolute path other than /", v.Target)
		}
		c.others(by.key("bind"), written["bind"], "a mount has no such option here", "create_host_path", "selinux")
		c.others(by.key("volume"), written["volume"], "a volume is a plain directory, which starts with what the image has there")
		out := services.Volume{Kind: v.Type, Source: v.Source, Target: path.Clean(v.Target), ReadOnly: v.ReadOnly}
		switch _, declared := c.resources.Volumes[v.Source]; {
		case v.Type == types.VolumeTypeBind:
			if err := c.bind(out, by); err != nil {
				return err
			}
		case v.Type == types.VolumeTypeVolume && v.Source != "" && !declared:
			return by.errorf("names the volume %.100q, which is not declared; add it to the file's volumes, or start a path with ./", v.Source)
		case v.Type == types.VolumeTypeVolume:
			if c.out.Volumes = append(c.out.Volumes, out); v.ReadOnly {
				c.unsupported(by, "a volume is a directory of the service's own, which is not read-only")
			}
		case v.Type == types.VolumeTypeTmpfs:
			c.out.Volumes = append(c.out.Volumes, out)
			c.unsupported(by, plainTmpfs)
		default:
			c.unsupported(by, "a mount of the type %s is left out", v.Type)
		}
	}
	for i, text := range c.config.Tmpfs {
		dir, _, _ := strings.Cut(text, ":")
		by := c.by.key("tmpfs").item(i)
		if !path.IsAbs(dir) || path.Clean(dir) == "/" {
			return by.errorf("has the target %.200q; give an absolute path other than /", dir)
		}
		c.unsupported(by, plainTmpfs)
		c.out.Volumes = append(c.out.Volumes, services.Volume{Kind: services.TmpfsVolume, Target: path.Clean(dir)})
	}
	return nil
}

const plainTmpfs = "a tmpfs is an ordinary directory, which has no options and is not emptied at a start"

// bind adds a path of the code or of the host.
func (c *member) bind(v services.Volume, by setting) error {
	source := from(c.scope.dir, v.Source)
	if v.Source == "" {
		return by.errorf("has no source; give a path")
	} else if sandbox.Within(source, "~") {
		home, _, err := c.variable(c.scope, "HOME", false, by)
		if err != nil {
			return err
		}
		source = cmp.Or(home, "~") + source[1:]
	}
	onHost := path.Clean(source)
	if !anchored(source) {
		onHost = path.Join(c.top, source)
	}
	inside, isCode := c.inCode(source)
	switch {
	case isCode:
		v.Kind, v.Source = services.CodeVolume, inside
	case !anchored(source) && sandbox.Within(c.top, onHost): // as in ../..:/workspaces
		v.Kind, v.Source, v.Target = services.CodeVolume, ".", path.Join(v.Target, c.top[len(onHost):])
	case services.IsEngineSocket(onHost):
		c.needsApproval(by, services.EngineGrant, engineReason)
		return nil
	case services.IsKernelPath(onHost):
		c.needsApproval(by, "device:"+onHost, "it asks for the host's "+onHost+withheld)
		return nil
	case !path.IsAbs(onHost) || !anchored(source) && c.request.LocalFolder == "":
		c.refuse(by, "%.200s is outside the code, and where it is on the host is not known", v.Source)
		return nil
	case strings.Contains(v.Target, ":"):
		c.refuse(by, "its target has a colon, which would make its grant stand for another source too; remove it")
		return nil
	default:
		v.Kind, v.Source = services.HostVolume, onHost
		c.needsApproval(by, v.MountGrant(), "it mounts the host's "+v.Source)
	}
	c.out.Volumes = append(c.out.Volumes, v)
	return nil
}

// secrets adds the secrets and the configs, each of which is a file.
func (c *member) secrets() error {
	for i, use := range c.config.Secrets {
		object, ok := c.resources.Secrets[use.Source]
		if err := c.fileObject(types.FileReferenceConfig(use), types.FileObjectConfig(object), ok, "/run/secrets", c.by.key("secrets").item(i)); err != nil {
			return err
		}
	}
	for i, use := range c.config.Configs {
		object, ok := c.resources.Configs[use.Source]
		if err := c.fileObject(types.FileReferenceConfig(use), types.FileObjectConfig(object), ok, "/", c.by.key("configs").item(i)); err != nil {
			return err
		}
	}
	return nil
}

func (c *member) fileObject(use types.FileReferenceConfig, object types.FileObjectConfig, declared bool, dir string, by setting) error {
	if !declared {
		return by.errorf("names %.100q, which is not declared; add it at the top of the file", use.Source)
	} else if use.UID+use.GID != "" || use.Mode != nil {
		c.unsupported(by, "uid, gid and mode are not applied: every user of the service can read the file")
	}
	v := services.Volume{Kind: services.DataVolume, Target: path.Clean(cmp.Or(use.Target, use.Source)), ReadOnly: true, Data: []byte(object.Content)}
	if !path.IsAbs(v.Target) {
		v.Target = path.Join(dir, v.Target)
	}
	switch {
	case bool(object.External) || object.Driver != "":
		c.refuse(by, "%.100s is kept by a container engine, and there is none; give it a file or an environment variable", use.Source)
		return nil
	case object.File != "":
		name := from(c.scope.dir, object.File)
		if _, ok := c.inCode(name); ok {
			if _, _, err := c.read(reference{name: name, by: by}); err != nil && !errors.Is(err, errIncomplete) {
				return err
			}
		}
		return c.bind(services.Volume{Source: object.File, Target: v.Target, ReadOnly: true}, by)
	case object.Environment != "":
		value, ok, err := c.variable(c.scope, object.Environment, false, by)
		if err != nil {
			return err
		} else if !ok {
			c.refuse(by, "the variable %.100s is not set; set it in .env or on the host", object.Environment)
		}
		v.Data = []byte(value)
	}
	c.out.Volumes = append(c.out.Volumes, v)
	return c.spend(bytesMade, len(v.Data), by.at)
}

func noteSharedVolumes(members map[string]*member) {
	first := make(map[string]string)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		c := members[name]
		for i, v := range c.config.Volumes {
			if v.Type != types.VolumeTypeVolume || v.Source == "" {
				continue
			}
			if other, ok := first[v.Source]; ok {
				c.unsupported(c.by.key("volumes").item(i), "the volume %.100s is also mounted by %s, and is not shared: each mount is a directory of its own", v.Source, other)
			} else {
				first[v.Source] = name
			}
		}
	}
}
