package devcontainer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

// Metadata are the settings that an image's label and a Feature can give too.
type Metadata struct {
	ContainerUser, RemoteUser string
	ContainerEnv              map[string]string
	// RemoteEnv has nil for a variable that is to be unset.
	RemoteEnv       map[string]*string
	UserEnvProbe    string
	OverrideCommand *bool
	Volumes         []services.Volume
	Ports           []sandbox.ForwardedPort
	PortLabels      []PortLabel
	Needs           sandbox.Limits

	Entrypoints, OnCreate, UpdateContent, PostCreate, PostStart, PostAttach []sandbox.Hook
}

// Merge combines settings by the specification's rules: lists add up, the largest need counts, and otherwise the last one wins.
func Merge(all ...Metadata) Metadata {
	m := Metadata{ContainerEnv: map[string]string{}, RemoteEnv: map[string]*string{}}
	for _, next := range all {
		m.ContainerUser, m.RemoteUser = cmp.Or(next.ContainerUser, m.ContainerUser), cmp.Or(next.RemoteUser, m.RemoteUser)
		m.UserEnvProbe, m.OverrideCommand = cmp.Or(next.UserEnvProbe, m.UserEnvProbe), cmp.Or(next.OverrideCommand, m.OverrideCommand)
		maps.Copy(m.ContainerEnv, next.ContainerEnv)
		maps.Copy(m.RemoteEnv, next.RemoteEnv)
		m.Volumes, m.Ports, m.PortLabels = append(m.Volumes, next.Volumes...), append(m.Ports, next.Ports...), append(m.PortLabels, next.PortLabels...)
		m.Needs = sandbox.Limits{CPUs: max(m.Needs.CPUs, next.Needs.CPUs), Memory: max(m.Needs.Memory, next.Needs.Memory), Disk: max(m.Needs.Disk, next.Needs.Disk)}
		m.Entrypoints, m.OnCreate = append(m.Entrypoints, next.Entrypoints...), append(m.OnCreate, next.OnCreate...)
		m.UpdateContent, m.PostCreate = append(m.UpdateContent, next.UpdateContent...), append(m.PostCreate, next.PostCreate...)
		m.PostStart, m.PostAttach = append(m.PostStart, next.PostStart...), append(m.PostAttach, next.PostAttach...)
	}
	m.Volumes = lastOfEach(m.Volumes, func(v services.Volume) string { return v.Target })
	return m
}

// lastOfEach keeps, in order, the last item that has each key.
func lastOfEach[T any, K comparable](items []T, key func(T) K) (kept []T) {
	seen := make(map[K]bool)
	for _, item := range slices.Backward(items) {
		if !seen[key(item)] {
			seen[key(item)], kept = true, append(kept, item)
		}
	}
	slices.Reverse(kept)
	return kept
}

// featureProperties are those that a Feature shares with a devcontainer.json. Hooks' names end in origin.
func (r *reader) featureProperties(m *Metadata, origin string) properties {
	hook := func(into *[]sandbox.Hook) func(*node) {
		return func(n *node) { *into = r.hooks(n, origin) }
	}
	each := func(what string) func(*node) {
		return func(n *node) {
			for _, item := range r.list(n) {
				r.withhold(item, n.name+":"+r.text(item), fmt.Sprintf("%s %.200s", what, item.text))
			}
		}
	}
	return properties{
		"onCreateCommand":      hook(&m.OnCreate),
		"updateContentCommand": hook(&m.UpdateContent),
		"postCreateCommand":    hook(&m.PostCreate),
		"postStartCommand":     hook(&m.PostStart),
		"postAttachCommand":    hook(&m.PostAttach),
		"capAdd":               each("the capability"),
		"securityOpt":          each("the security option"),
		"init":                 func(n *node) { r.boolean(n) }, // the agent is always one
		"privileged": func(n *node) {
			if r.boolean(n) {
				r.withholdPrivileged(n)
			}
		},
		"mounts": func(n *node) {
			for _, item := range r.list(n) {
				m.Volumes = append(m.Volumes, r.volumes(item, r.mount(item))...)
			}
		},
	}
}

func (r *reader) withholdPrivileged(n *node) {
	r.withhold(n, "privileged", "privileged mode, with the host's devices and every capability")
}

// labelProperties are those that a label shares with a devcontainer.json.
func (r *reader) labelProperties(m *Metadata, origin string) properties {
	known := r.featureProperties(m, origin)
	maps.Copy(known, properties{
		"containerUser":   func(n *node) { m.ContainerUser = r.word(n) },
		"remoteUser":      func(n *node) { m.RemoteUser = r.word(n) },
		"containerEnv":    func(n *node) { m.ContainerEnv = r.values(n) },
		"remoteEnv":       func(n *node) { m.RemoteEnv = r.variables(n) },
		"overrideCommand": func(n *node) { m.OverrideCommand = new(r.boolean(n)) },
		"userEnvProbe": func(n *node) {
			m.UserEnvProbe = r.oneOf(n, "none", "loginShell", "interactiveShell", "loginInteractiveShell")
		},
		"forwardPorts":         func(n *node) { m.Ports = append(m.Ports, r.forwardPorts(n)...) },
		"portsAttributes":      func(n *node) { m.PortLabels = r.portLabels(n) },
		"otherPortsAttributes": r.inert("is for ports that an editor forwards by itself, and has no effect"),
		"hostRequirements":     func(n *node) { m.Needs = r.needs(n) },
		"shutdownAction":       r.inert("has no effect; a sandbox ends by paddock stop or rm, or by --idle and --lifetime"),
		"customizations":       r.inert("is for editors, and has no effect"),
		"updateRemoteUserUID":  func(n *node) { r.boolean(n) }, // the workspace belongs to the user, whatever its id
		"waitFor": func(n *node) { // create waits for all of them
			r.oneOf(n, "initializeCommand", "onCreateCommand", "updateContentCommand", "postCreateCommand", "postStartCommand", "postAttachCommand")
		},
	})
	return known
}

func (r *reader) needs(n *node) (l sandbox.Limits) {
	size := func(into *int64) func(*node) {
		return func(n *node) {
			var err error
			if *into, err = sandbox.ParseSize(r.scalar(n)); err != nil {
				r.fail(n, "is %.80q, which is not a size; write one such as 8gb", n.text)
			}
		}
	}
	r.object(n, properties{
		"cpus":    func(n *node) { l.CPUs = r.number(n) },
		"memory":  size(&l.Memory),
		"storage": size(&l.Disk),
		"gpu": func(n *node) {
			if n.kind != kindFalse {
				r.unsupported(n, "asks for a GPU, which no sandbox has; it starts without")
			}
		},
	})
	return l
}
