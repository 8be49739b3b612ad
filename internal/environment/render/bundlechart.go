package render

import (
	"errors"
	"io/fs"
	"path"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// addRelease returns the names that a chart and its files of values have in the archive.
func (b *bundle) addRelease(chart string, valuesFiles []string) (_ string, files []string, _ error) {
	chart, isDir, err := b.need(chart)
	switch {
	case err != nil:
	case !isDir && path.Ext(chart) == ".tgz":
		err = b.add(chart)
	default:
		if _, _, err = b.find(path.Join(chart, "Chart.yaml")); errors.Is(err, fs.ErrNotExist) {
			err = sandbox.Errorf(sandbox.Invalid, "%.200q is no chart; name the directory that has Chart.yaml", chart)
		} else if err == nil {
			err = b.addChart(chart)
		}
	}
	if err != nil {
		return "", nil, err
	}
	for _, name := range valuesFiles {
		resolved, _, err := b.need(name)
		if err == nil {
			err = b.add(resolved)
		}
		if err != nil {
			return "", nil, blame("values_files", err)
		}
		files = append(files, resolved)
	}
	return chart, files, nil
}

// addChart adds a chart and its file:// dependencies. It leaves what is wrong with them for the program to say.
func (b *bundle) addChart(dir string) error {
	if b.followed[dir] {
		return nil
	}
	b.followed[dir] = true
	rules, err := b.peek(path.Join(dir, ".helmignore"))
	if err != nil {
		return err
	} else if rules != nil {
		if err := b.add(path.Join(dir, ".helmignore")); err != nil {
			return err
		}
	}
	if err := b.walk(dir, "", surelyIgnored(string(rules)), func(name string) error { return b.add(path.Join(dir, name)) }); err != nil {
		return err
	}
	for _, name := range []string{"Chart.yaml", "requirements.yaml"} {
		data, err := b.peek(path.Join(dir, name))
		if err != nil {
			return err
		}
		for _, target := range localDependencies(data) {
			_, _, err := b.find(path.Join(dir, target, "Chart.yaml"))
			if sandbox.Within(path.Join(dir, target), "..") || errors.Is(err, fs.ErrNotExist) { // it may be in charts/ all the same
				continue
			} else if err == nil {
				err = b.addChart(path.Join(dir, target))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func localDependencies(metadata []byte) (dirs []string) {
	var root yaml.Node
	if yaml.Unmarshal(metadata, &root) != nil {
		return nil
	}
	eachText(&root, "", func(key, text string) {
		if dir, local := strings.CutPrefix(text, "file://"); local && key == "repository" && len(dir) <= maxPath && !path.IsAbs(dir) {
			dirs = append(dirs, dir)
		}
	})
	return dirs
}

// eachText visits each scalar with the nearest key above it. Only an alias of a short scalar is followed, so none can multiply the work.
func eachText(n *yaml.Node, key string, visit func(key, text string)) {
	switch n.Kind {
	case yaml.ScalarNode:
		visit(key, n.Value)
	case yaml.AliasNode:
		if n.Alias != nil && n.Alias.Kind == yaml.ScalarNode && len(n.Alias.Value) <= maxPath {
			visit(key, n.Alias.Value)
		}
	case yaml.MappingNode:
		for i := 0; i+1 < len(n.Content); i += 2 {
			eachText(n.Content[i+1], n.Content[i].Value, visit)
		}
	default:
		for _, item := range n.Content {
			eachText(item, key, visit)
		}
	}
}

// maxRules bounds the work for each file. The program applies all the rules.
const maxRules = 200

// surelyIgnored spares reading what a .helmignore leaves out. A negated rule of Helm's brings nothing back, so it can be passed over.
func surelyIgnored(helmignore string) func(name string, isDir bool) bool {
	var rules []string
	for line := range strings.Lines(helmignore) {
		if rule := strings.TrimSpace(line); rule != "" && rule[0] != '#' && rule[0] != '!' && len(rule) < 256 && len(rules) < maxRules {
			rules = append(rules, rule)
		}
	}
	return func(name string, isDir bool) bool {
		for _, rule := range rules {
			rule, dirsOnly := strings.CutSuffix(rule, "/")
			subject := name
			if !strings.Contains(rule, "/") {
				subject = path.Base(name)
			}
			if matches, _ := path.Match(strings.TrimPrefix(rule, "/"), subject); matches && (isDir || !dirsOnly) {
				return true
			}
		}
		return false
	}
}
