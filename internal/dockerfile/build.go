package dockerfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/paddock-sandbox/paddock/internal/image"
)

// Dockerfile builds the target stage, or else the last, and the stages that it needs.
func (b *Builder) Dockerfile(ctx context.Context, what Build) (image.Image, error) {
	data, name := what.Inline, cmp.Or(what.Dockerfile, "the inline Dockerfile")
	if data == nil {
		var err error
		name = cmp.Or(what.Dockerfile, path.Join(what.Context, "Dockerfile"))
		if data, err = what.Files.Read(name, maxFileBytes); err != nil {
			return image.Image{}, notThere(name, err)
		}
	}
	f, err := parse(name, data)
	if err != nil {
		return image.Image{}, err
	}
	target, err := f.target(what.Target)
	if err != nil {
		return image.Image{}, err
	}
	r := &recipe{Builder: b, what: what, path: name, file: f, expand: expander{lex: shell.NewLex(f.escape)}, built: make(map[int]*stage), declared: make(map[string]bool)}
	if err := r.setGlobals(f.stages[target].Name); err != nil {
		return image.Image{}, err
	}
	s, err := r.stage(ctx, target)
	if err != nil {
		return image.Image{}, err
	}
	r.noteUnusedArgs()
	s.config.RootFS.Type, s.config.RootFS.DiffIDs = "layers", s.root.layers
	return b.Lease.Put(s.config)
}

// recipe is one build of a Dockerfile.
type recipe struct {
	*Builder
	what   Build
	path   string
	file   *file
	expand expander
	// globals are what FROM sees, and declared the names of the ARGs that have been met.
	globals   variables
	declared  map[string]bool
	built     map[int]*stage
	ports     int
	inherited int
	// code is the build context and context that less .dockerignore, from when one is first needed.
	code    codeView
	context view
}

// find returns the last stage of a name among the first n, or -1.
func (f *file) find(name string, n int) int {
	for i, s := range slices.Backward(f.stages[:n]) {
		if s.Name != "" && strings.EqualFold(s.Name, name) {
			return i
		}
	}
	return -1
}

func (f *file) target(name string) (int, error) {
	if name == "" {
		return len(f.stages) - 1, nil
	} else if i := f.find(name, len(f.stages)); i >= 0 {
		return i, nil
	}
	var names []string
	for _, s := range f.stages {
		names = append(names, s.Name)
	}
	return 0, at(f.name, invalid("it has no stage %.80q; name one that it has (%s)", name, cmp.Or(brief(strings.Join(names, " "), 300), "none has a name")))
}

const platform = "linux/" + runtime.GOARCH

func (r *recipe) setGlobals(target string) error {
	r.globals = variables{"TARGETSTAGE": cmp.Or(target, "default")}
	for _, side := range []string{"BUILD", "TARGET"} {
		for name, value := range (variables{"PLATFORM": platform, "OS": "linux", "OSVERSION": "", "ARCH": runtime.GOARCH, "VARIANT": ""}) {
			r.globals[side+name] = value
		}
	}
	for name := range r.globals {
		if value, ok := r.what.Args[name]; ok {
			r.globals[name], r.declared[name] = value, true
		}
	}
	for _, c := range r.file.globals {
		if err := r.declare(&c, r.globals); err != nil {
			return at(r.file.place(c.Location()), err)
		}
	}
	return nil
}

// declare carries out an ARG. The caller's value wins over the default, and that over a global's.
func (r *recipe) declare(c *instructions.ArgCommand, env variables) (err error) {
	for _, arg := range c.Args {
		r.declared[arg.Key] = true
		value, ok := r.what.Args[arg.Key]
		if !ok && arg.Value != nil {
			value, err = r.expand.word(*arg.Value, env)
		} else if !ok {
			if value, ok = r.globals[arg.Key]; !ok {
				continue
			}
		}
		if err := cmp.Or(err, env.set(arg.Key, value)); err != nil {
			return err
		}
	}
	return nil
}

// proxies returns the arguments that every RUN gets without an ARG.
func (r *recipe) proxies() variables {
	env := make(variables)
	for _, name := range slices.Sorted(maps.Keys(r.what.Args)) {
		if isProxyArg(name) {
			env[strings.ToLower(name)], env[strings.ToUpper(name)] = r.what.Args[name], r.what.Args[name]
		}
	}
	return env
}

func isProxyArg(name string) bool {
	return slices.Contains([]string{"http_proxy", "https_proxy", "ftp_proxy", "no_proxy", "all_proxy"}, strings.ToLower(name))
}

func (r *recipe) noteUnusedArgs() {
	var unused []string
	for _, name := range slices.Sorted(maps.Keys(r.what.Args)) {
		if !r.declared[name] && !isProxyArg(name) {
			unused = append(unused, name)
		}
	}
	if len(unused) > 0 {
		r.notice("%s: no ARG of the stages built takes the argument %s, which has no effect", r.file.name, brief(strings.Join(unused, ", "), 300))
	}
}

// openContext reads .dockerignore. One that is named after the Dockerfile takes its place.
func (r *recipe) openContext() error {
	if r.context != nil {
		return nil
	} else if r.what.Files == nil {
		return invalid("this build has no context; give it the code")
	}
	dir, err := r.what.Files.Resolve(r.what.Context)
	if err != nil {
		return notThere(r.what.Context, err)
	}
	r.code = codeView{r.what.Files, dir}
	if top, err := r.code.stat("/"); err != nil || !top.Mode.IsDir() {
		return cmp.Or(err, invalid("the build context %.200q is not a directory; name one", r.what.Context))
	}
	for _, name := range []string{r.path + ".dockerignore", path.Join(dir, ".dockerignore")} {
		data, err := r.what.Files.Read(name, maxFileBytes)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		matcher, err := readIgnoreFile(brief(name, 200), data)
		if err == nil {
			r.context = ignore(r.code, "/", matcher)
		}
		return err
	}
	r.context = r.code
	return nil
}

func titleOf(c instructions.Command) string {
	if text, ok := c.(fmt.Stringer); ok {
		return brief(text.String(), maxTitle)
	}
	return strings.ToUpper(c.Name())
}
