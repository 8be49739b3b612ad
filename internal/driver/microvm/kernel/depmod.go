package kernel

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/modprobe"
)

const (
	maxModinfo = 1 << 20
	// maxNeeds bounds what one module depends on, directly or not. Real ones stay under 50.
	maxNeeds = 256
)

// module is what a module's .modinfo section says of it.
type module struct {
	path                       string
	depends, aliases, softdeps []string
}

func parseModule(path string, data []byte) (module, error) {
	f, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return module{}, fmt.Errorf("it is not a module: %w", err)
	}
	section := f.Section(".modinfo")
	if section == nil {
		return module{}, errors.New("it is not a module: it has no .modinfo")
	}
	var info bytes.Buffer
	if err := readAll(&info, section.Open(), maxModinfo); err != nil {
		return module{}, fmt.Errorf("its .modinfo: %w", err)
	}
	return parseModinfo(path, info.String()), nil
}

func parseModinfo(path, info string) module {
	m := module{path: path}
	for field := range strings.SplitSeq(info, "\x00") {
		key, value, _ := strings.Cut(field, "=")
		if value == "" || strings.Contains(value, "\n") {
			continue
		}
		switch key {
		case "depends":
			for name := range strings.SplitSeq(value, ",") {
				m.depends = append(m.depends, modprobe.Name(name))
			}
		case "alias":
			m.aliases = append(m.aliases, value)
		case "softdep":
			m.softdeps = append(m.softdeps, value)
		}
	}
	return m
}

// catalogue has a kernel's modules by name.
type catalogue map[string]module

// indexes returns the text files of depmod by name. A module that needs one that is absent could not load, and is left out.
// order is modules.order, which ranks the modules that share an alias.
func (c catalogue) indexes(order string) map[string]string {
	var names []string
	for file := range strings.FieldsSeq(order) {
		names = append(names, modprobe.Name(file))
	}
	var dep, alias, softdep strings.Builder
	done := map[string]bool{}
	for _, name := range append(names, slices.Sorted(maps.Keys(c))...) {
		if done[name] {
			continue
		}
		done[name] = true
		files, ok := c.closure(name)
		if !ok {
			continue
		}
		dep.WriteString(strings.Join(append([]string{files[0] + ":"}, files[1:]...), " ") + "\n")
		for _, pattern := range c[name].aliases {
			alias.WriteString("alias " + pattern + " " + name + "\n")
		}
		for _, text := range c[name].softdeps {
			softdep.WriteString("softdep " + name + " " + text + "\n")
		}
	}
	return map[string]string{"modules.dep": dep.String(), "modules.alias": alias.String(), "modules.softdep": softdep.String()}
}

// closure returns the files of a module and of all that it needs, each before what it needs itself.
func (c catalogue) closure(name string) ([]string, bool) {
	var files []string
	finished := map[string]bool{}
	var visit func(name string) bool
	visit = func(name string) bool {
		if done, started := finished[name]; started {
			return done // One that is not finished is part of a cycle.
		}
		m, ok := c[name]
		if !ok || len(finished) > maxNeeds {
			return false
		}
		finished[name] = false
		for _, need := range m.depends {
			if !visit(need) {
				return false
			}
		}
		finished[name] = true
		files = append(files, m.path)
		return true
	}
	ok := visit(name)
	slices.Reverse(files)
	return files, ok
}

// builtinAliases turns modules.builtin.modinfo into the form of modules.alias.
func builtinAliases(info string) string {
	var out strings.Builder
	for field := range strings.SplitSeq(info, "\x00") {
		key, pattern, _ := strings.Cut(field, "=")
		if name, ok := strings.CutSuffix(key, ".alias"); ok && !strings.Contains(field, "\n") {
			out.WriteString("alias " + pattern + " " + modprobe.Name(name) + "\n")
		}
	}
	return out.String()
}
