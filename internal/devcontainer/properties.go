package devcontainer

import (
	"cmp"
	"maps"
	"path"
	"slices"
)

// loader reads the devcontainer.json itself, which unlike a label may refer to other files.
type loader struct {
	*reader
	source Source
	file   *File
	// bytesRead is of the files that it names.
	bytesRead int
}

// resolve brings the document to its Configuration, and then gives it its id.
func (l *loader) resolve() {
	for _, n := range l.repeated {
		l.unsupported(n, "is given again further on, and only the last has an effect")
	}
	l.moveLegacy()
	l.folders.container = path.Join(l.folders.usualWorkspace(), l.folders.project)
	if !absent(l.top.member("dockerComposeFile")) {
		l.folders.container = "/"
	}
	if n := l.top.member("workspaceFolder"); l.text(n) != "" {
		// Other values may name it, so it is resolved first, on a copy whose findings would be repeats.
		scratch, folder := reader{document: l.document, folders: l.folders}, *n
		scratch.substitute(&folder, scratch.local(l.source.LookupEnv))
		l.folders.container = folder.text
	}
	l.substitute(l.top, l.local(l.source.LookupEnv))
	l.file.Configuration = l.top.json()
	l.file.id = identity(l.folders.local(), path.Join(l.folders.top, l.name))
	l.substitute(l.top, l.file.resolveID)
	l.file.folders = l.folders
}

// moveLegacy puts extensions, settings and devPort where they now belong, in customizations.vscode.
func (l *loader) moveLegacy() {
	child := func(parent *node, name string, offset int) *node {
		n := parent.member(name)
		if n == nil {
			n = &node{kind: kindNull, name: name, parent: parent, offset: offset}
			parent.items = append(parent.items, n)
		}
		if absent(n) || isEmpty(n) {
			n.kind = kindObject
		}
		l.members(n)
		return n
	}
	for _, name := range []string{"extensions", "settings", "devPort"} {
		old := l.top.member(name)
		if absent(old) {
			continue
		}
		l.unsupported(old, "is an old name for customizations.vscode.%s, which is for editors and has no effect", name)
		l.top.items = slices.DeleteFunc(l.top.items, func(n *node) bool { return n == old })
		vscode := child(child(l.top, "customizations", old.offset), "vscode", old.offset)
		old.parent = vscode
		switch newer := vscode.member(name); {
		case newer == nil:
			vscode.items = append(vscode.items, old)
		case name == "extensions":
			newer.kind, newer.items = kindArray, append(l.list(newer), l.oneOrList(old)...)
		case name == "settings":
			newer.kind, newer.items = kindObject, lastOfEach(append(l.members(old), l.members(newer)...), func(n *node) string { return n.name })
		}
	}
}

// properties reads all but those that say where the image comes from.
func (l *loader) properties() {
	f := l.file
	var own, args, envFiles, workspace Metadata
	if f.Workdir = path.Clean(cmp.Or(l.text(l.top.member("workspaceFolder")), l.folders.container)); !path.IsAbs(f.Workdir) {
		l.refuse(l.top.member("workspaceFolder"), "is %.200q; write an absolute path", f.Workdir)
	}
	text := func(n *node) { l.text(n) }
	known := l.labelProperties(&own, "")
	maps.Copy(known, properties{
		"$schema": text, "name": text, "workspaceFolder": text,
		"features":                    l.features,
		"overrideFeatureInstallOrder": func(n *node) { f.FeatureOrder = l.texts(n) },
		"initializeCommand":           func(n *node) { f.Initialize = l.initialize(n) },
		"secrets":                     l.inert("only recommends secrets, and has no effect; pass each with --secret or --env"),
		"extends":                     l.inert("is not in the specification, and has no effect; copy the other file's settings into this one"),
		"runArgs":                     func(n *node) { args, envFiles = l.runArgs(n) },
		"workspaceMount":              func(n *node) { workspace.Volumes = l.workspaceMount(n, f.Workdir) },
		"appPort": func(n *node) {
			for _, item := range l.oneOrList(n) {
				own.Ports = append(own.Ports, l.published(item, l.scalar(item))...)
			}
		},
	})
	for _, name := range originProperties {
		known[name] = func(*node) {}
	}
	if !absent(l.top.member("dockerComposeFile")) {
		for _, name := range []string{"runArgs", "workspaceMount", "appPort"} {
			known[name] = l.inert("has no effect beside dockerComposeFile; say it in the Compose file")
		}
	} else if absent(l.top.member("workspaceMount")) {
		workspace.Volumes = l.folders.usualMount()
	}
	l.object(l.top, known)
	f.Metadata = Merge(workspace, envFiles, own, args)
}
