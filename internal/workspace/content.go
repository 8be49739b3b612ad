package workspace

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/lfs"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// content describes the part of a checkout that is the same for every sandbox of
// the same code: the files, the index, HEAD's history and the LFS objects.
type content struct {
	Bytes int64 `json:"bytes"`
	// LFS is set for each part that has files in Git LFS.
	LFS     []bool   `json:"lfs"`
	Notices []string `json:"notices,omitempty"`

	// seed is the directory that holds it, if Files does not.
	seed string
	// given is set if Files belongs to its owner, but for what lies in a .git.
	given bool
}

// measure counts the files of a snapshot and their size, and refuses those that cannot fit: a small pack can hold a vast tree.
func measure(ctx context.Context, parts []checkout.Part, room int64) (files int, total int64, _ error) {
	const block = 4096
	for _, p := range parts {
		listing, err := p.Git().Output(ctx, "ls-tree", "--full-tree", "-r", "-z", "--long", p.Tree)
		if err != nil {
			return 0, 0, p.Explain(err)
		}
		for line := range strings.SplitSeq(listing, "\x00") {
			about, _, _ := strings.Cut(line, "\t")
			size, _ := strconv.ParseInt(about[strings.LastIndexByte(about, ' ')+1:], 10, 48) // a submodule has none
			files, total = files+1, total+max((size+block-1)/block*block, block)
		}
	}
	return files, total, tooLarge(total, room)
}

// fill makes the content of a snapshot, whose files take size bytes.
func fill(ctx context.Context, s checkout.Snapshot, at layout, size, room int64) (c content, err error) {
	c.Bytes, c.LFS = size, make([]bool, len(s.Parts))
	for n := at.first; n < len(s.Parts); n++ {
		p := s.Parts[n]
		files, gitDir := at.of(p.Repo)
		if err := checkModuleDir(ctx, s.Parts[:n], p); err != nil {
			return c, err
		} else if err := errors.Join(git.Init(gitDir, s.Format), os.MkdirAll(files, 0o755)); err != nil {
			return c, err
		}
		g := git.OnHost(files).Unconfigured().With("GIT_DIR="+gitDir, "GIT_WORK_TREE=.").WithObjects(filepath.Join(gitDir, "objects"), p.Objects...)
		group, within := errgroup.WithContext(ctx)
		if p.Head != "" {
			group.Go(func() error {
				return packInto(within, p, git.Range{Tips: []string{p.Head}, Shallow: p.Shallow}, gitDir)
			})
		}
		group.Go(func() error {
			_, err := g.Setting(fmt.Sprint("checkout.workers=", min(16, 2*runtime.NumCPU())), "index.version=2").Output(within, "read-tree", "--reset", "-u", p.Tree)
			return p.Explain(err)
		})
		if err := group.Wait(); err != nil {
			return c, err
		}
		history, err := fstree.Size(gitDir)
		if c.Bytes += history; err != nil {
			return c, err
		} else if err := c.fillLFS(ctx, g, n, p, at, room); err != nil {
			return c, err
		}
	}
	return c, nil
}

// checkModuleDir makes sure that a submodule goes where the tree above has room for one, and so through no link.
func checkModuleDir(ctx context.Context, above []checkout.Part, p checkout.Part) error {
	for _, parent := range above {
		if p.IsChildOf(parent.Repo) {
			name, ok := strings.CutPrefix("/"+p.Path, path.Join("/", parent.Path))
			name = strings.TrimPrefix(name, "/")
			if entries, err := parent.Git().Tree(ctx, parent.Tree, cmp.Or(name, ".git")); err != nil {
				return err
			} else if !ok || path.Join(parent.Path, name) != p.Path || entries[name].Mode != git.Gitlink {
				return sandbox.Errorf(sandbox.Invalid, "the repository has no submodule at %.200q", p.Path)
			}
		}
	}
	return nil
}

// fillLFS swaps pointers for their content, and gives the repository that content too.
func (c *content) fillLFS(ctx context.Context, g git.Git, n int, p checkout.Part, at layout, room int64) error {
	if !checkout.UsesLFS(ctx, g, p.Tree) {
		return nil
	}
	listing, err := g.Output(ctx, "ls-files", "-z", "--", ":(attr:filter=lfs)")
	if err != nil {
		return err
	}
	files, gitDir := at.of(p.Repo)
	root, err := os.OpenRoot(files)
	if err != nil {
		return err
	}
	defer root.Close()
	var absent []string
	store, raw := lfs.Store(filepath.Join(gitDir, "lfs")), 0
	for _, name := range git.Split(listing, "\x00") {
		var text []byte
		info, err := root.Lstat(name)
		switch {
		case err != nil:
			return err
		case !info.Mode().IsRegular() || info.Size() == 0:
			continue
		case info.Size() < lfs.MaxPointer:
			text, _ = root.ReadFile(name) // git has just written it
		}
		pointer, isPointer := lfs.Parse(string(text))
		object := ""
		if !isPointer {
			raw++
			continue
		} else if c.LFS[n], object = true, lfs.Find(pointer, p.Stores...); object == "" {
			absent = append(absent, path.Join(p.Path, name))
			continue
		}
		c.Bytes += 2 * pointer.Size
		if err := cmp.Or(ctx.Err(), tooLarge(c.Bytes, room), os.MkdirAll(filepath.Dir(store.Path(pointer)), 0o755)); err != nil {
			return err
		} else if err := cmp.Or(copyOver(object, root, name), copyOver(object, nil, store.Path(pointer))); err != nil {
			return err
		}
	}
	if c.LFS[n] = c.LFS[n] || raw == 0; len(absent) > 0 { // where all were committed whole, the filter would make them look changed
		c.Notices = append(c.Notices, sandbox.Plain(fmt.Sprintf("%d Git LFS files, such as %.200s, hold pointers, since their content is not here; install git-lfs, and run git lfs fetch", len(absent), absent[0])))
	}
	return restat(filepath.Join(gitDir, "index"), root, len(p.Tree)/2)
}

// copyOver writes a file, within root if that is set. The kernel shares the blocks where it can.
func copyOver(from string, root *os.Root, name string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	open := os.OpenFile
	if root != nil {
		open = root.OpenFile
	}
	f, err := open(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, source)
	return errors.Join(err, f.Close())
}

// restat has an index of version 2 (see gitformat-index(5)) take its files' present
// times and sizes as those of its entries. Git would need the filter for that.
func restat(index string, files *os.Root, idBytes int) error {
	data, err := os.ReadFile(index)
	if err != nil {
		return err
	}
	const header, mtimeAt, sizeAt = 12, 8, 36
	order, at := binary.BigEndian, header
	if !bytes.HasPrefix(data, []byte("DIRC\x00\x00\x00\x02")) {
		return errors.New("git wrote an index of an unknown version")
	}
	for range order.Uint32(data[8:]) {
		nameAt := sizeAt + 4 + idBytes + 2
		name, _, _ := bytes.Cut(data[at+nameAt:], []byte{0})
		if info, err := files.Lstat(string(name)); err == nil && info.Mode().IsRegular() {
			order.PutUint32(data[at+mtimeAt:], uint32(info.ModTime().Unix()))
			order.PutUint32(data[at+mtimeAt+4:], uint32(info.ModTime().Nanosecond()))
			order.PutUint32(data[at+sizeAt:], uint32(info.Size()))
		}
		at += (nameAt + len(name) + 8) &^ 7
	}
	hash := sha1.New()
	if idBytes == sha256.Size {
		hash = sha256.New()
	}
	data = data[:len(data)-idBytes]
	hash.Write(data)
	return os.WriteFile(index, hash.Sum(data), 0o644)
}
