package compose

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

const (
	withheld     = "; once that is approved the service starts without it"
	engineReason = "it asks for a container engine's socket, which would give it the host" + withheld
)

// honoured are the keys of a service that the rest of this package deals with. Every sandbox has an init.
var honoured = []string{"command", "configs", "container_name", "cpus", "depends_on", "entrypoint", "env_file", "environment", "expose",
	"healthcheck", "image", "init", "links", "mem_limit", "network_mode", "networks", "pids_limit", "ports", "profiles", "secrets",
	"stop_signal", "tmpfs", "user", "volumes", "working_dir"}

// reasons say why a key has no effect, where there is more to say than that.
var reasons = map[string]string{
	"cap_drop":       "the boundary decides what capabilities a service has",
	"develop":        "files are not watched or synchronised",
	"dns":            "the egress rules decide how names resolve",
	"dns_opt":        "the egress rules decide how names resolve",
	"dns_search":     "the egress rules decide how names resolve",
	"external_links": "there are no containers but the file's own services",
	"extra_hosts":    "the egress rules decide how names resolve",
	"hostname":       "other services reach it by this name, but its own host name is the sandbox's",
	"label_file":     "a service has no labels",
	"labels":         "a service has no labels",
	"logging":        "a service's output is kept as any command's is",
	"post_start":     "the hook is not run; use the devcontainer's postStartCommand",
	"pre_start":      "the hook is not run; make it a service that this one awaits with service_completed_successfully",
	"pre_stop":       "the hook is not run",
	"pull_policy":    "an image is pulled when the project lacks it",
	"read_only":      "the service's files stay writable",
	"restart":        "a service that exits is not started again until its group is",
	"runtime":        "the trust level decides the boundary",
	"stdin_open":     "a service's command has no input",
	"tty":            "a service's command has no terminal",
	"volumes_from":   "services share no volumes",
}

// review leaves a finding for each key of the service that is set and not honoured.
func (c *member) review() {
	for _, key := range slices.Sorted(maps.Keys(c.written)) {
		by, value := c.by.key(key), c.written[key]
		if slices.Contains(honoured, key) || isUnset(value) || isDefault(key, value) || c.privilege(key, by) {
			continue
		}
		switch key {
		case "build":
			c.reviewBuild(by, mapping(value))
		case "deploy":
			resources := mapping(mapping(value)["resources"])
			c.others(by, value, "a service runs once, on this machine", "resources")
			c.others(by.key("resources"), resources, "nothing is reserved for a service, and it has no devices", "limits")
		case "provider":
			c.refuse(by, "a provider is a program of the host's, and none is run; give the service an image")
		case "platform":
			c.unsupported(by, "nothing is emulated, so the image for linux/%s is used", runtime.GOARCH)
		default:
			c.unsupported(by, "%s", cmp.Or(reasons[key], "it has no effect in a sandbox"))
		}
	}
}

// privilege reports whether a key asks for more of the host, and leaves the findings if so.
func (c *member) privilege(key string, by setting) bool {
	each := func(grant, what string, items []string) {
		for i, item := range items {
			if key == "security_opt" && strings.HasPrefix(item, "no-new-privileges") {
				c.unsupported(by.item(i), "the boundary decides whether a program can gain privileges")
			} else {
				c.needsApproval(by.item(i), grant+":"+item, fmt.Sprintf("it asks for %s %.200s%s", what, item, withheld))
			}
		}
	}
	switch key {
	case "privileged":
		c.needsApproval(by, "privileged", "it asks for all of the host's privileges"+withheld)
	case "use_api_socket":
		c.needsApproval(by, services.EngineGrant, engineReason)
	case "gpus":
		c.needsApproval(by, "gpus", "it asks for the host's GPUs"+withheld)
	case "cap_add":
		each("capAdd", "the capability", c.config.CapAdd)
	case "security_opt":
		each("securityOpt", "the security option", c.config.SecurityOpt)
	case "device_cgroup_rules":
		each("device", "the host's devices", c.config.DeviceCgroupRules)
	case "devices":
		var sources []string
		for _, device := range c.config.Devices {
			sources = append(sources, device.Source)
		}
		each("device", "the host's device", sources)
	case "pid", "ipc", "uts", "cgroup", "userns_mode":
		if c.written[key] != "host" {
			return false
		}
		namespace := strings.TrimSuffix(key, "_mode")
		c.needsApproval(by, namespace+":host", "it asks for the host's "+namespace+" namespace"+withheld)
	default:
		return false
	}
	return true
}

func (c *member) reviewBuild(by setting, build map[string]any) {
	if !isUnset(build["additional_contexts"]) { // their names would be taken for images, and pulled
		c.refuse(by.key("additional_contexts"), "a build has one context; copy from that, or from an image")
	}
	c.others(by, build, "a build takes only context, dockerfile, dockerfile_inline, args and target",
		"context", "dockerfile", "dockerfile_inline", "args", "target", "additional_contexts")
}

func (l *load) reviewSections(top setting, dict map[string]any) {
	l.others(top, dict, "only services run here", "name", "services", "networks", "volumes", "secrets", "configs")
	for _, section := range []struct {
		name, reason string
		honoured     []string
	}{
		{"networks", "a network only says which of the file's services reach one another; the egress rules decide the rest", []string{"name"}},
		{"volumes", "a volume is a directory of its service's own, which ends with the sandbox", []string{"name"}},
		{"secrets", "a secret is a plain file", []string{"name", "file", "environment", "external", "driver"}},
		{"configs", "a config is a plain file", []string{"name", "file", "environment", "external", "content"}},
	} {
		for name, resource := range mapping(dict[section.name]) {
			l.others(top.key(section.name).key(name), resource, section.reason, section.honoured...)
		}
	}
}

// others leaves a finding for each key of a mapping that is set and not honoured.
func (l *load) others(by setting, value any, reason string, honoured ...string) {
	for key, part := range mapping(value) {
		if !slices.Contains(honoured, key) && !strings.HasPrefix(key, "x-") && !isUnset(part) && !isDefault(key, part) {
			l.unsupported(by.key(key), "%s", reason)
		}
	}
}

func isUnset(value any) bool {
	switch v := value.(type) {
	case map[string]any:
		return len(v) == 0
	case []any:
		return len(v) == 0
	}
	return value == nil || value == false || value == ""
}

// isDefault reports whether a value asks for what happens anyway.
func isDefault(key string, value any) bool {
	switch key {
	case "restart":
		return value == "no"
	case "scale", "replicas":
		return value == 1
	case "pull_policy":
		return value == "missing" || value == "if_not_present" || value == "build"
	case "driver":
		return value == "local" || value == "bridge"
	case "ipc", "cgroup":
		return value == "private"
	case "platform":
		return value == "linux" || sandbox.Within(fmt.Sprint(value), "linux/"+runtime.GOARCH)
	}
	return false
}
