package modprobe

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const usage = `usage: modprobe [OPTION...] NAME [PARAMETER=VALUE...]
       modprobe [OPTION...] -a NAME...
       modprobe [OPTION...] -r NAME...

  -a, --all         load every NAME
  -r, --remove      unload every NAME, and what only it used
  -n, --dry-run     change nothing
  -v, --verbose     print each step
  -q, --quiet       print no errors about modules
      --first-time  fail if there is nothing to do
`

// kernel is what loads modules. Its errors are those of the system calls.
type kernel interface {
	insert(file, params string) error
	remove(name string) error
	// loaded may miss a module. It spares the kernel from reading and verifying one that it has.
	loaded(name string) bool
}

func loadDir(k kernel, dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		err := k.insert(filepath.Join(dir, file.Name()), "")
		if err != nil && !errors.Is(err, syscall.EEXIST) && !errors.Is(err, syscall.ENODEV) {
			return fmt.Errorf("load %s: %w", file.Name(), explain(err))
		}
	}
	return nil
}

// command is one run of modprobe.
type command struct {
	kernel         kernel
	dir            string
	stdout, stderr io.Writer

	all, remove, dryRun, verbose, quiet, firstTime, help bool

	index *Index
}

func (c *command) run(args []string) int {
	names, err := c.parse(args)
	switch {
	case err != nil:
		_, _ = fmt.Fprintf(c.stderr, "modprobe: %v\n%s", err, usage)
		return 1
	case c.help:
		_, _ = io.WriteString(c.stdout, usage)
		return 0
	}
	var params string
	if !c.all && !c.remove {
		names, params = names[:1], joinParams(names[1:])
	}
	c.index = NewIndex(os.DirFS(c.dir))
	status := 0
	for _, name := range names {
		if err := c.probe(name, params); err != nil {
			status = 1
			if !c.quiet {
				_, _ = fmt.Fprintf(c.stderr, "modprobe: %v\n", err)
			}
		}
	}
	return status
}

// parse sets the options, which may come anywhere before --, and returns the other arguments.
func (c *command) parse(args []string) ([]string, error) {
	options := map[string]*bool{
		"-a": &c.all, "--all": &c.all, "-r": &c.remove, "--remove": &c.remove, "-n": &c.dryRun, "--dry-run": &c.dryRun,
		"-v": &c.verbose, "--verbose": &c.verbose, "-q": &c.quiet, "--quiet": &c.quiet, "--first-time": &c.firstTime,
		"-h": &c.help, "--help": &c.help,
	}
	var rest []string
	for i, arg := range args {
		if arg == "--" {
			rest = append(rest, args[i+1:]...)
			break
		}
		var given []string
		switch {
		case len(arg) < 2 || arg[0] != '-':
			rest = append(rest, arg)
		case arg[1] == '-':
			given = []string{arg}
		default:
			for _, letter := range arg[1:] {
				given = append(given, "-"+string(letter))
			}
		}
		for _, option := range given {
			if options[option] == nil {
				return nil, fmt.Errorf("unknown option %s", option)
			}
			*options[option] = true
		}
	}
	if len(rest) == 0 && !c.help {
		return nil, errors.New("name a module")
	}
	return rest, nil
}

// joinParams quotes a value with spaces, at which the kernel would split it.
func joinParams(params []string) string {
	words := make([]string, len(params))
	for i, param := range params {
		words[i] = param
		if key, value, ok := strings.Cut(param, "="); ok && strings.ContainsAny(value, " \t") && value[0] != '"' {
			words[i] = key + `="` + value + `"`
		}
	}
	return strings.Join(words, " ")
}

func (c *command) probe(name, params string) error {
	modules, err := c.index.Lookup(name)
	if err != nil {
		return fmt.Errorf("read the index in %s: %w", c.dir, err)
	}
	if len(modules) == 0 {
		return fmt.Errorf("module %s not found in %s", name, c.dir)
	}
	var failures []error
	for _, m := range modules {
		if c.remove {
			err = c.unload(m)
		} else {
			err = c.load(m, params)
		}
		if err != nil {
			failures = append(failures, err)
		}
	}
	// An alias such as crypto-sha256 leads to a module for each kind of CPU, and one that loads is enough.
	if !c.remove && len(failures) < len(modules) {
		return nil
	}
	return errors.Join(failures...)
}

func (c *command) load(m Module, params string) error {
	if m.Path == "" || c.kernel.loaded(m.Name) {
		return c.nothingToDo(m, "is already in the kernel")
	}
	steps, err := c.index.Steps(m)
	if err != nil {
		return fmt.Errorf("read the index in %s: %w", c.dir, err)
	}
	for _, step := range steps {
		if c.kernel.loaded(step.Name) {
			continue
		}
		file, given := filepath.Join(c.dir, step.Path), ""
		if step.Name == m.Name {
			given = params
		}
		if !c.announce("insmod", file, given) {
			continue
		}
		switch err := c.kernel.insert(file, given); {
		case errors.Is(err, syscall.EEXIST):
			if step.Name == m.Name {
				return c.nothingToDo(m, "is already in the kernel")
			}
		case err != nil && !step.Optional:
			return fmt.Errorf("load %s: %w", step.Name, explain(err))
		}
	}
	return nil
}

func (c *command) unload(m Module) error {
	switch {
	case m.Path == "":
		return fmt.Errorf("module %s is built in, and cannot be unloaded", m.Name)
	case !c.kernel.loaded(m.Name):
		return c.nothingToDo(m, "is not in the kernel")
	case !c.announce("rmmod", m.Name):
		return nil
	}
	if err := c.kernel.remove(m.Name); err != nil {
		return fmt.Errorf("unload %s: %w", m.Name, explain(err))
	}
	for _, file := range m.needs {
		// The kernel refuses one that something else uses.
		if name := Name(file); c.kernel.remove(name) == nil {
			c.announce("rmmod", name)
		}
	}
	return nil
}

func (c *command) nothingToDo(m Module, why string) error {
	if c.firstTime {
		return fmt.Errorf("module %s %s", m.Name, why)
	}
	return nil
}

// announce prints a step if that was asked for, and says whether to take it.
func (c *command) announce(words ...string) bool {
	if c.verbose {
		_, _ = fmt.Fprintln(c.stdout, strings.TrimSpace(strings.Join(words, " ")))
	}
	return !c.dryRun
}

// explain adds what an errno means when it is about a module.
func explain(err error) error {
	switch err { //nolint:errorlint // A wrapped one comes from opening the file, and means what it says.
	case syscall.EPERM:
		return fmt.Errorf("%w; run modprobe as root, with sudo", err)
	case syscall.EAGAIN:
		return errors.New("the module is in use")
	case syscall.ENOENT, syscall.EINVAL:
		return fmt.Errorf("%w: an unknown symbol or a bad parameter; see dmesg", err)
	}
	return err
}
