package template

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Image is an image's files on the host.
type Image struct {
	// Source is an EROFS file or a directory, as the driver's traits ask. Its content never changes.
	Source string
	// Reference takes the place of Source for a remote boundary. It names the image in a registry, by its digest.
	Reference string
	// Login, if set, is what that registry wants. Nothing inside may see it.
	Login *Login
	// Volumes are more directories that start empty and that the user can write, for a boundary whose root is read-only.
	// Unlike Root.Scratch they may overlap the workspace, the home and each other.
	Volumes []string
	// Xattrs are those of its files, by path and name, which an EROFS file lacks.
	Xattrs map[string]map[string][]byte
	// Own are directories that the daemon has made for the sandbox, and Omit further paths whose changes are not to be kept.
	Own  []sandbox.Mount
	Omit []string
	// Trust, if set, is a file of certificates inside, which are to be added to those Bundles that the image has.
	Trust   string
	Bundles []string
}

// Login opens a registry.
type Login struct{ Registry, Username, Password string }

// OverImage returns the root of a sandbox that starts from an image. The caller completes its Image and its ids.
func OverImage(req sandbox.Request, boot sandbox.Boot, private Private) (Root, error) {
	r := Root{Image: new(Image), User: boot.User, Workspace: boot.Workspace, Env: make(map[string]string)}
	r.addDir(OwnDir, 0o755)
	r.addNames(req.Name, boot.Service.Hosts...)
	maps.Copy(r.Env, boot.Env)
	maps.Copy(r.Env, boot.RemoteEnv)
	for _, name := range boot.Unset {
		delete(r.Env, name)
	}
	if req.History != nil { // the host must be able to read it
		r.Home, r.Env["HOME"] = Home, Home
	}
	if r.Workspace != "" {
		if why := (&Root{Image: r.Image, Entries: r.Entries}).unfitTarget(r.Workspace); why != "" || r.Home != "" && overlaps(r.Workspace, r.Home) {
			return Root{}, sandbox.Errorf(sandbox.Invalid, "the code cannot lie at %.200q: %s; choose another workspaceFolder", r.Workspace, cmp.Or(why, "it overlaps "+Home))
		}
	}
	for _, m := range req.Mounts {
		if err := r.addMount(m, private); err != nil {
			return Root{}, err
		}
	}
	if brought := r.callersPath(req.SearchPath); len(brought) > 0 {
		r.Env["PATH"] = strings.Join(slices.Concat(brought, filepath.SplitList(r.Env["PATH"])), ":")
	}
	return r, nil
}

// MoveWorkspace has base show the workspace where an image did, if it can, since git may have noted that path.
func (r *Root) MoveWorkspace(to string) {
	was := r.Workspace
	if r.Workspace = ""; !path.IsAbs(to) || r.unfitTarget(to) != "" || overlaps(to, Home) || slices.ContainsFunc(r.Scratch, func(dir string) bool { return overlaps(to, dir) }) {
		to = was
	}
	r.Workspace = to
	r.addDir(to, 0o755)
}
