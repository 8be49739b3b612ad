package assemble

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

const (
	// standIn is the id that takes the place of root's.
	standIn    = 1000
	maxScratch = 32
)

// readOnly is a Boot on its way to a boundary that takes the image as it is.
type readOnly struct {
	sandbox.Boot
	survey  func(names ...string) ([]image.Place, error)
	notices []string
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
		r.Scratch[i] = path.Join("/", dir)
	}
	if r.Scratch = slices.Compact(slices.Sorted(slices.Values(r.Scratch))); len(r.Scratch) > maxScratch {
		return sandbox.Unsupported.At("image", "the image and its devcontainer have %d volumes, and on a cluster may have %d; declare fewer", len(r.Scratch), maxScratch)
	}
	dirs := slices.Concat([]string{template.OwnDir, r.Workspace, template.Home, "/tmp", "/var/tmp"}, r.Scratch)
	names := slices.Concat(dirs, []string{"/etc/hosts", "/etc/hostname", "/etc/resolv.conf"})
	places, err := r.survey(names...)
	if err != nil {
		return err
	} else if places[0].Exists && !places[0].IsDir || places[0].Path != template.OwnDir {
		return sandbox.Unsupported.At("image", "the image has a file or a link at %s, where Paddock's agent goes; remove that from the image", template.OwnDir)
	}
	for i := 1; i < len(names); i++ {
		name, p, isDir := names[i], places[i], i < len(dirs)
		switch {
		case slices.ContainsFunc([]string{template.OwnDir, "/proc", "/sys", "/dev"}, func(own string) bool { return sandbox.Within(p.Path, own) || sandbox.Within(own, p.Path) }),
			isDir && p.Path == "/etc":
			return sandbox.Unsupported.At("image", "the image would have %.200q mounted at %.200q, which the boundary needs; remove that volume or link from the image", name, p.Path)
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
	covered := slices.ContainsFunc(slices.Concat(mounted, []string{template.OwnDir, "/proc", "/sys", "/dev"}), func(dir string) bool { return sandbox.Within(p.Path, dir) })
	switch {
	case covered || p.Shut || p.Exists && !p.IsDir:
		r.tell("commands start in the workspace, since the user cannot enter %.200s here", r.Workdir)
		r.Workdir = ""
	case !p.Exists:
		r.Scratch = append(r.Scratch, r.Workdir)
	}
	return nil
}
