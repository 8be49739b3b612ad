package sudo

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/template"
)

const fallbackPath = template.OwnBin + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// harmless describe the terminal and the locale. PATH stays too, so that root has the same tools.
var harmless = strings.Fields("PATH TERM COLORTERM LS_COLORS DISPLAY LANG LANGUAGE TZ")

// survives reports whether a variable outlasts the reset. Those that Paddock sets are known by their values, since
// a secret's may have any name: they lead to its trust roots, or hold a placeholder. Egress needs no other.
func survives(name, value string) bool {
	return slices.Contains(harmless, name) || strings.HasPrefix(name, "LC_") ||
		strings.Contains(value, template.OwnDir+"/trust/") || strings.Contains(value, "paddock-secret-")
}

// environment returns the command's variables, given the caller's.
func (o options) environment(callers []string, caller, target account) map[string]string {
	env := map[string]string{"PATH": fallbackPath, "HOME": target.home, "SHELL": target.shell}
	for _, variable := range callers {
		if name, value, _ := strings.Cut(variable, "="); o.keepAll || slices.Contains(o.keep, name) || survives(name, value) {
			env[name] = value
		}
	}
	for _, name := range []string{"USER", "LOGNAME"} {
		if _, kept := env[name]; !kept || !slices.Contains(o.keep, name) {
			env[name] = target.name
		}
	}
	if o.setHome || o.login {
		env["HOME"] = target.home
	}
	env["SUDO_USER"], env["SUDO_HOME"] = caller.name, caller.home
	env["SUDO_UID"], env["SUDO_GID"] = strconv.Itoa(caller.uid), strconv.Itoa(caller.gid)
	for _, variable := range o.set {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	return env
}

func flatten(env map[string]string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}
