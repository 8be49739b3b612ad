package devcontainer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

// originProperties say where the image comes from.
var originProperties = []string{"image", "build", "dockerFile", "context", "dockerComposeFile", "service", "runServices"}

// origin reads them. Compose beats a Dockerfile, and a Dockerfile an image.
func (l *loader) origin(ctx context.Context) {
	f, top := l.file, l.top
	var used []string
	var volumes []services.Volume
	switch image := l.word(top.member("image")); {
	case !absent(top.member("dockerComposeFile")):
		used = []string{"dockerComposeFile", "service", "runServices"}
		volumes = l.compose(ctx)
	case !absent(top.member("dockerFile")) || !absent(top.member("build").member("dockerfile")):
		used = []string{"build", "dockerFile", "context"}
		f.Build = l.build()
	case image != "":
		used, f.Image = []string{"image"}, image
	default:
		for _, m := range l.members(top.member("build")) {
			if !absent(m) && strings.EqualFold(m.name, "dockerfile") {
				l.unsupported(m, "has no effect; write dockerfile, in lower case")
			}
		}
		l.add(top, services.Finding{Kind: services.Unsupported, Property: "image", Fatal: true, Reason: "nothing says what to start from; give image, build.dockerfile or dockerComposeFile"})
	}
	for _, name := range originProperties {
		if n := top.member(name); !absent(n) && len(used) > 0 && !slices.Contains(used, name) {
			l.unsupported(n, "has no effect beside %s", used[0])
		}
	}
	var bound bool
	if f.Workspace, bound = l.folders.place(append(volumes, f.Metadata.Volumes...), f.Workdir); !bound && len(f.Services) > 0 {
		l.unsupported(top.member("service"), "binds none of the code; the sandbox has a copy all the same, at %s", f.Workspace)
	}
	reaches := func(v services.Volume) bool {
		return sandbox.Within(f.Workdir, v.Target) || sandbox.Within(v.Target, f.Workdir)
	}
	if n := top.member("workspaceFolder"); bound && !absent(n) && path.IsAbs(f.Workdir) && !slices.ContainsFunc(append(volumes, f.Metadata.Volumes...), reaches) {
		l.unsupported(n, "is outside the code, which is at %.200s, so commands start without it; correct the path, or bind the code there", f.Workspace)
	}
	if _, strangers := f.Forwarded(f.Metadata); len(strangers) > 0 && (len(f.Services) > 0 || absent(top.member("dockerComposeFile"))) {
		l.unsupported(top.member("forwardPorts"), "%.200s:%d is not forwarded, since no service of that name runs", strangers[0].Service, strangers[0].Port)
	}
}

// build reads both the present names and the old dockerFile and context.
func (l *loader) build() *services.Build {
	b := services.Build{Args: make(map[string]string)}
	file, context := l.top.member("dockerFile"), l.top.member("context")
	either := func(into **node) func(*node) {
		return func(n *node) {
			if absent(*into) {
				*into = n
			} else {
				l.unsupported(n, "has no effect beside %s", (*into).name)
			}
		}
	}
	var options []flag
	l.object(l.top.member("build"), properties{
		"dockerfile": either(&file),
		"context":    either(&context),
		"target":     func(n *node) { b.Target = l.word(n) },
		"args":       func(n *node) { b.Args = l.values(n) },
		"cacheFrom":  l.inert("has no effect; builds use the project's own cache of steps"),
		"options":    func(n *node) { options = l.flags(n) },
	})
	for _, option := range options {
		switch option.name {
		case "--build-arg":
			l.setVariable(option.at, "", option.value, b.Args)
		case "--target":
			b.Target = option.value
		default:
			l.otherFlag(option)
		}
	}
	b.Dockerfile = l.relative(file, l.text(file))
	l.read(file, b.Dockerfile)
	if b.Context = path.Dir(b.Dockerfile); l.text(context) != "" {
		b.Context = l.relative(context, context.text)
		l.needDirectory(context, b.Context)
	}
	return &b
}

// compose returns the main service's volumes.
func (l *loader) compose(ctx context.Context) (volumes []services.Volume) {
	n, f := l.top.member("dockerComposeFile"), l.file
	var given []string
	request := services.Request{Read: l.source.Read, LocalFolder: l.folders.top, LookupEnv: func(name string) (string, bool) {
		value, set := l.source.LookupEnv(name)
		if set && !slices.Contains(given, name) {
			given = append(given, name)
		}
		return value, set
	}}
	complete := true
	items := l.oneOrList(n)
	if len(items) == 0 {
		items = l.usualComposeFiles(n)
	}
	for _, item := range items {
		name := l.relative(item, l.text(item))
		_, found := l.read(item, name)
		request.Files, complete = append(request.Files, name), complete && found
	}
	run := l.texts(l.top.member("runServices"))
	if f.Service = l.word(l.top.member("service")); f.Service == "" {
		l.refuse(n, "needs service to name the one to work in; add it")
		return nil
	} else if !complete || l.err != nil {
		return nil
	}
	project, err := l.source.Compose(ctx, request)
	if err == nil && len(project.Services) > 0 {
		project, err = project.Select(f.Service, run)
	}
	if err != nil {
		for _, name := range given { // the failure may be for want of their values
			l.askVariable(n, name)
		}
		l.refuse(n, "%v", err)
		return nil
	}
	f.Services, l.findings = project.Services, append(l.findings, project.Findings...)
	if len(f.Services) == 0 && !slices.ContainsFunc(project.Findings, func(f services.Finding) bool { return f.Fatal }) {
		l.refuse(n, "has no services; add %.80q", f.Service)
	}
	for _, s := range f.Services {
		if s.Name == f.Service {
			volumes = slices.Clone(s.Volumes)
		}
		if s.Build != nil {
			at := &node{name: "services." + s.Name + ".build", offset: n.offset}
			if _, found := l.read(at, s.Build.Dockerfile); found || s.Build.Dockerfile == "" {
				l.needDirectory(at, s.Build.Context)
			}
		}
	}
	return volumes
}

// usualComposeFiles are what an empty list stands for: those of COMPOSE_FILE in the project's .env, or else those with the usual names.
func (l *loader) usualComposeFiles(n *node) (items []*node) {
	names := []string{"docker-compose.yml"}
	const override = "docker-compose.override.yml"
	if present, _ := l.source.List(l.folders.project); slices.Contains(present, override) {
		names = append(names, override)
	}
	data, _ := l.source.Read(path.Join(l.folders.project, ".env"), maxBytes) // there need be none
	text, _ := plainText(data)
	for line := range strings.Lines(string(text)) {
		if list, ok := strings.CutPrefix(strings.TrimSpace(line), "COMPOSE_FILE="); ok && list != "" {
			names = strings.SplitN(strings.Trim(list, `"'`), ":", maxItems)
		}
	}
	for _, name := range names {
		if !path.IsAbs(name) {
			name = path.Join(l.folders.local(), name)
		}
		items = append(items, &node{kind: kindString, text: name, name: n.name, offset: n.offset})
	}
	return items
}

// relative returns the path in the code of a name that is written from the file's directory, or "".
func (l *loader) relative(n *node, name string) string {
	if name = strings.ReplaceAll(name, `\`, "/"); !path.IsAbs(name) && !strings.HasPrefix(name, l.folders.top) {
		name = path.Join(l.folders.top, path.Dir(l.name), name)
	}
	return l.inCode(n, name)
}

// inCode returns the path in the code of one on the caller's machine, or "".
func (l *loader) inCode(n *node, name string) string {
	inside, ok := beneath(path.Clean(name), l.folders.top)
	if !ok {
		l.missing(n, "%.200s is outside the code, where nothing is read; move it inside", name)
	}
	return inside
}

func (l *loader) missing(n *node, format string, args ...any) {
	l.add(n, services.Finding{Kind: services.MissingFile, Reason: fmt.Sprintf(format, args...), Fatal: true})
}

func (l *loader) notFound(n *node, name string) {
	l.missing(n, "%.200s was not found; add it, correct the path, or if git ignores it, pass --carry", name)
}

// maxBytesNamed counts a file each time that it is named.
const maxBytesNamed = 16 << 20

// read reports a file that cannot be read. For the name "" that has been done.
func (l *loader) read(n *node, name string) ([]byte, bool) {
	if name == "" || l.err != nil {
		return nil, false
	}
	data, err := l.source.Read(name, maxBytes)
	if errors.Is(err, fs.ErrNotExist) {
		l.notFound(n, name)
	} else if err != nil {
		l.missing(n, "%.200s cannot be read: %v", name, err)
	} else if l.bytesRead += len(data); l.bytesRead > maxBytesNamed {
		l.fail(n, "makes the files that are named add up to more than %s; name fewer", sandbox.FormatSize(maxBytesNamed))
	}
	return data, err == nil
}

func (l *loader) needDirectory(n *node, name string) {
	if _, err := l.source.List(cmp.Or(name, ".")); err != nil {
		l.notFound(n, name+"/")
	}
}
