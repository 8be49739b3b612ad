package assemble

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/paddock-sandbox/paddock/internal/devcontainer"
	"github.com/paddock-sandbox/paddock/internal/dockerfile"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

func hostMounts(volumes []services.Volume) (mounts []sandbox.Mount) {
	for _, v := range volumes {
		if v.Kind == services.HostVolume {
			mounts = append(mounts, sandbox.Mount{Source: v.Source, Target: v.Target, Writable: !v.ReadOnly})
		}
	}
	return mounts
}

// withVolumes puts all but the host's in the image: directories, and copies of files. They belong to user.
func (a *assembly) withVolumes(ctx context.Context, img image.Image, user string, volumes []services.Volume) (image.Image, error) {
	var dirs []string
	var copies []dockerfile.Source
	for _, v := range volumes {
		switch {
		case v.Kind == services.HostVolume:
		case v.Kind == services.DataVolume:
			copies = append(copies, dockerfile.Source{Data: v.Data, To: v.Target, Mode: 0o444})
		case v.Kind == services.CodeVolume && a.hasSource(v):
			copies = append(copies, dockerfile.Source{Files: a.files, From: v.Source, To: v.Target, Owner: user})
		default:
			dirs = append(dirs, v.Target)
		}
	}
	slices.SortStableFunc(copies, func(a, b dockerfile.Source) int { return len(a.To) - len(b.To) }) // parents first
	img, err := a.builder.MakeDirs(ctx, img, user, dirs...)
	if err != nil {
		return img, err
	}
	return a.builder.Copy(ctx, img, copies...)
}

// hasSource reports whether the code has what a volume binds. If not, Docker would make an empty directory.
func (a *assembly) hasSource(v services.Volume) bool {
	if _, err := a.files.Resolve(v.Source); errors.Is(err, fs.ErrNotExist) {
		a.notice("%.200s is an empty directory, since the code has no %.200s; if git ignores it, pass --carry", v.Target, v.Source)
		return false
	}
	return true
}

// withMainVolumes is withVolumes for the sandbox that has the code, in which a bind of the code is
// a link into the workspace. It returns the directories that can be made only once the workspace is there.
func (a *assembly) withMainVolumes(ctx context.Context, img image.Image, m devcontainer.Metadata) (_ image.Image, inWorkspace []string, _ error) {
	workspace := a.file.Workspace
	var plain []services.Volume
	var links []tar.Header
	if !sandbox.Within(a.file.Workdir, workspace) {
		plain = append(plain, services.Volume{Kind: services.NamedVolume, Target: a.file.Workdir})
	}
	for _, v := range m.Volumes {
		isCode, isDir := v.Kind == services.CodeVolume, v.Kind == services.NamedVolume || v.Kind == services.TmpfsVolume
		underLink := slices.ContainsFunc(m.Volumes, func(o services.Volume) bool {
			return o.Kind == services.CodeVolume && o.Target != v.Target && sandbox.Within(v.Target, o.Target)
		})
		switch inside := underLink || sandbox.Within(v.Target, workspace); {
		case v.Kind == services.HostVolume, isCode && v.Target == path.Join(workspace, v.Source):
		case isDir && inside:
			inWorkspace = append(inWorkspace, v.Target)
		case inside, !isDir && sandbox.Within(workspace, v.Target):
			a.notice("nothing is mounted at %.200s, which overlaps the code", v.Target)
		case isCode && a.hasSource(v):
			links = append(links, tar.Header{Typeflag: tar.TypeSymlink, Name: v.Target[1:], Linkname: path.Join(workspace, v.Source), Mode: 0o777})
		case isCode:
			plain = append(plain, services.Volume{Kind: services.NamedVolume, Target: v.Target})
		default:
			plain = append(plain, v)
		}
	}
	if a.builder.Remote.Elsewhere {
		return img, inWorkspace, a.asScratch(plain, links)
	}
	img, err := a.withVolumes(ctx, img, m.RemoteUser, plain)
	if err == nil && len(links) > 0 {
		img, err = a.withLinks(ctx, img, links)
	}
	return img, inWorkspace, err
}

// withLinks adds a layer of symbolic links, which replace whatever has their names.
func (a *assembly) withLinks(ctx context.Context, img image.Image, links []tar.Header) (image.Image, error) {
	lease, sum := a.builder.Lease, sha256.New()
	for _, link := range links {
		sum.Write([]byte(link.Name + "\x00" + link.Linkname + "\x00"))
	}
	key := fmt.Sprintf("links-%x", sum.Sum(nil))
	_, layers, ok := lease.Step(key)
	if !ok {
		layer, err := lease.AddLayer(ctx, func(out io.Writer) error {
			w := tar.NewWriter(out)
			for _, link := range links {
				if err := w.WriteHeader(&link); err != nil {
					return err
				}
			}
			return w.Close()
		})
		if err != nil {
			return img, err
		} else if err := lease.PutStep(key, nil, layer); err != nil {
			return img, err
		}
		layers = []image.Layer{layer}
	}
	img.Config.RootFS.DiffIDs = append(slices.Clone(img.Config.RootFS.DiffIDs), digest.Digest(layers[0].DiffID))
	return lease.Put(img.Config)
}
