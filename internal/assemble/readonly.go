package assemble

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

const (
	// standIn is the id that takes the place of root's.
	standIn    = 1000
	maxScratch = 32
)

// reserved are the directories of the agent and of the runtime.
var reserved = []string{template.OwnDir, "/proc", "/sys", "/dev"}

// readOnly is a Boot on its way to a boundary that takes the image as it is.
type readOnly struct {
	sandbox.Boot
	survey  func(names ...string) ([]image.Place, error)
	notices []string
	// taken are the places at which something is mounted, with links followed.
	taken []string
}

// ReadOnly fits boot to a boundary that runs an image unchanged and read-only, as one user who is not root.
// It returns notices of what is then not as the image says.
func ReadOnly(ctx context.Context, lease *image.Lease, boot sandbox.Boot) (sandbox.Boot, []string, error) {
	img, err := lease.Get(boot.Image)
	if err != nil {
		return boot, nil, err
	}
	facts, err := lease.Facts(ctx, img)
	if err != nil {
		return boot, nil, err
	}
	account, err := facts.Account(boot.User)
	if err != nil {
		return boot, nil, err
	}
	r := &readOnly{Boot: boot, survey: func(names ...string) ([]image.Place, error) {
		return lease.Survey(ctx, img, account.UID, account.GID, names)
	}}
	r.ReadOnly = true
	r.tell("the image's files are read-only here; commands can write the workspace, /tmp and HOME, which is %s", template.Home)
	if account.UID == 0 {
		account.UID, account.GID, r.User = standIn, standIn, fmt.Sprintf("%d:%[1]d", standIn)
		r.tell("nothing runs as root here, so the image runs as user %d; install what it needs when it is built", standIn)
	}
	account.GID = cmp.Or(account.GID, account.UID)
	r.Scratch = slices.Concat(r.Scratch, slices.Collect(maps.Keys(img.Config.Config.Volumes)))
	if err := r.placeMounts(); err != nil {
		return boot, nil, err
	} else if err := r.placeWorkdir(); err != nil {
		return boot, nil, err
	}
	return r.Boot, r.notices, nil
}

func (r *readOnly) tell(format string, args ...any) {
	r.notices = append(r.notices, sandbox.Plain(fmt.Sprintf(format, args...)))
}

// placeMounts refuses an image that could have its own program started in the agent's place, which would
// then run before the boundary is known to hold.
func (r *readOnly) placeMounts() error {
	for i, dir := range r.Scratch {
		if slices.Contains(strings.Split(dir, "/"), "..") { // a runtime would follow links before it
			return sandbox.Unsupported.At("image", "the image has a volume at %.200q; write that without ..", dir)
		}
		r.Scratch[i] = path.Join("/", dir)
	}
	if r.Scratch = slices.Compact(slices.Sorted(slices.Values(r.Scratch))); len(r.Scratch) > maxScratch {
		return sandbox.Unsupported.At("image", "the image and its devcontainer have %d volumes, and on a cluster may have %d; declare fewer", len(r.Scratch), maxScratch)
	}
	dirs := slices.Concat([]string{r.Workspace, template.Home, "/tmp", "/var/tmp"}, r.Scratch)
	names := slices.Concat(dirs, []string{"/etc/hosts", "/etc/hostname", "/etc/resolv.conf"})
	places, err := r.survey(slices.Concat(names, reserved)...)
	if err != nil {
		return err
	}
	for i, p := range places[len(names):] {
		if p.Exists && !p.IsDir || p.Path != reserved[i] {
			return sandbox.Unsupported.At("image", "the image has a file or a link at %s, which the boundary needs; remove that from the image", reserved[i])
		}
	}
	isKept := func(name string) bool {
		return sandbox.Within(name, r.Workspace) || sandbox.Within(name, template.Home)
	}
	for i, name := range names {
		r.taken = append(r.taken, places[i].Path)
		switch p, isDir := places[i], i < len(dirs); {
		case slices.ContainsFunc(reserved, func(own string) bool { return sandbox.Within(p.Path, own) || sandbox.Within(own, p.Path) }),
			isDir && p.Path == "/etc", p.Path != name && isKept(p.Path) && !isKept(name):
			return sandbox.Unsupported.At("image", "the image would have %.200q mounted at %.200q, which the boundary needs; remove that volume or link from the image", name, p.Path)
		case mayStray(name, p, dirs[:2], places[:2]):
			return sandbox.Unsupported.At("image", "the image's links lead %.200q by way of another mount, so it could end up anywhere; remove that volume or link from the image", name)
		case isDir && p.Exists && !p.IsDir:
			return sandbox.Unsupported.At("image", "the image has a file at %.200q, where a directory is mounted; remove it from the image", name)
		case isDir && p.Shut && !p.Exists && i < len(dirs)-len(r.Scratch):
			return sandbox.Unsupported.At("image", "the image's user cannot reach %.200q; open the directories above it in the image", name)
		case isDir && p.HasFiles && name != r.Workspace:
			r.tell("%.200s starts empty here, and hides the files that the image has there", name)
		}
	}
	return nil
}

// mayStray reports whether a runtime, which follows links with other mounts in place, could find name elsewhere than the image has it.
// Commands write to kept, and the boundary clears their links only from a way that has none of the image's.
func mayStray(name string, p image.Place, kept []string, keptAt []image.Place) bool {
	for i, k := range keptAt {
		if slices.Contains(p.Enters, k.Path) && (p.Path != name || k.Path != kept[i]) {
			return true
		}
	}
	return p.LinkWithin || slices.ContainsFunc(reserved, func(own string) bool { return slices.Contains(p.Enters, own) })
}

// placeWorkdir sees that commands have somewhere to start.
func (r *readOnly) placeWorkdir() error {
	mounted := slices.Concat([]string{r.Workspace, template.Home, "/tmp", "/var/tmp"}, r.Scratch)
	if r.Workdir == "" || sandbox.Within(r.Workdir, r.Workspace) || slices.Contains(mounted, r.Workdir) {
		return nil
	}
	places, err := r.survey(r.Workdir)
	if err != nil {
		return err
	}
	p := places[0]
	covered := slices.ContainsFunc(slices.Concat(mounted, r.taken, reserved), func(dir string) bool { return sandbox.Within(p.Path, dir) })
	switch {
	case covered || p.Shut || p.Exists && !p.IsDir:
		r.tell("commands start in the workspace, since the user cannot enter %.200s here", r.Workdir)
		r.Workdir = ""
	case !p.Exists:
		r.Scratch = append(r.Scratch, p.Path)
	}
	return nil
}
