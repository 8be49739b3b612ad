package checkout

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/lfs"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// manifest is the about.json of a parcel of code.
type manifest struct {
	Version int `json:"version"`
	Snapshot
}

// Held is what a daemon has of one repository, from an earlier upload.
type Held struct {
	// Within is as Repo.Within.
	Within        string
	Tips, Shallow []string
	// LFS are the ids of its LFS objects.
	LFS []string
}

// Send writes the snapshot as a parcel, less what the daemon holds.
func (s Snapshot) Send(ctx context.Context, w io.Writer, held []Held, scratch string) error {
	about := manifest{Version, s}
	about.Parts = slices.Clone(s.Parts)
	for i := range about.Parts {
		about.Parts[i].GitDir = ""
	}
	parcel, err := newParcel(w, about, scratch)
	if err != nil {
		return err
	}
	for n, p := range s.Parts {
		r := git.Range{Tips: p.Tips(), Shallow: p.Shallow}
		pointers, err := p.Pointers(ctx)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(held, func(h Held) bool { return h.Within == p.Within() }); i >= 0 {
			has := make(map[string]bool)
			for _, oid := range held[i].LFS {
				has[oid] = true
			}
			maps.DeleteFunc(pointers, func(_ string, p lfs.Pointer) bool { return has[p.OID] })
			if slices.Equal(held[i].Shallow, p.Shallow) { // otherwise a commit that it has may lack a history that this one has
				r.Not, err = p.Git().Present(ctx, slices.DeleteFunc(slices.Clone(held[i].Tips), func(id string) bool { return !git.IsObjectID(id) })...)
			}
		}
		if err == nil {
			err = parcel.addRepo(ctx, n, p.Git(), r, pointers, p.Stores...)
		}
		if err != nil {
			return p.Explain(err)
		}
	}
	if s.Carried != "" {
		if err := parcel.addFile(carriedEntry, s.Carried); err != nil {
			return err
		}
	}
	return parcel.Close()
}

// Explain adds the likely fix to git's failure to read the part's objects.
func (p Part) Explain(err error) error {
	if git.Complained(err) && !errors.Is(err, syscall.ENOSPC) && slices.Equal(p.Shallow, []string{p.Head}) {
		return fmt.Errorf("%w; if this partial clone lacks some current files, fetch them with git sparse-checkout disable", err)
	}
	return err
}

// RepoDir is the Nth repository in a directory of several.
func RepoDir(dir string, n int) string { return filepath.Join(dir, strconv.Itoa(n)+".git") }

// CarriedFile is where Receive puts the carried files.
func CarriedFile(dir string) string { return filepath.Join(dir, carriedEntry) }

// In returns the snapshot as it is when its repositories are those in dir.
func (s Snapshot) In(dir string) Snapshot {
	s.Parts = slices.Clone(s.Parts)
	for n := range s.Parts {
		p := &s.Parts[n]
		p.GitDir = RepoDir(dir, n)
		p.Objects, p.Stores = []string{filepath.Join(p.GitDir, "objects")}, []lfs.Store{lfs.Store(filepath.Join(p.GitDir, "lfs"))}
	}
	return s
}

// Hold makes a repository at gitDir that has the part's objects, and outlasts
// the ones that they are in. Those are on the same disk, and no sandbox can write them.
func (p Part) Hold(ctx context.Context, gitDir, format string) error {
	if err := p.initialize(gitDir, format); err != nil {
		return err
	}
	for _, objects := range p.Objects {
		if err := linkObjects(objects, filepath.Join(gitDir, "objects")); err != nil {
			return err
		}
	}
	return cmp.Or(p.keepTips(gitDir), p.linkLFS(ctx, lfs.Store(filepath.Join(gitDir, "lfs")), p.Stores))
}

func (p Part) initialize(gitDir, format string) error {
	err := git.Init(gitDir, format)
	if err == nil && len(p.Shallow) > 0 {
		err = os.WriteFile(filepath.Join(gitDir, "shallow"), []byte(git.Join(p.Shallow, "\n")), 0o644)
	}
	return err
}

// keepTips names the part's commits, so that a repack keeps them and a check need not pass them.
func (p Part) keepTips(gitDir string) error {
	tips := make(git.Refs)
	for _, id := range p.Tips() {
		tips["refs/start/"+id] = id
	}
	return os.WriteFile(filepath.Join(gitDir, "packed-refs"), []byte(tips.String()), 0o644)
}

func linkObjects(from, to string) error {
	return filepath.WalkDir(from, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist) || err == nil && strings.HasPrefix(entry.Name(), "tmp_"): // a fetch is writing it
			return nil
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(to+name[len(from):], 0o755)
		}
		if err := os.Link(name, to+name[len(from):]); !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

func (p Part) linkLFS(ctx context.Context, to lfs.Store, from []lfs.Store) error {
	pointers, err := p.Pointers(ctx)
	for _, pointer := range pointers {
		if file := lfs.Find(pointer, from...); file != "" && !to.Has(pointer) && err == nil {
			if err = os.MkdirAll(filepath.Dir(to.Path(pointer)), 0o755); err == nil && os.Link(file, to.Path(pointer)) != nil {
				err = to.PutFile(file) // the user's own store may be on another disk
			}
		}
	}
	return err
}

// Receive reads a parcel of code into the empty directory dir. earlier is the
// snapshot whose objects the sender left out, if it left out any.
func Receive(ctx context.Context, r io.Reader, dir string, earlier Snapshot) (Snapshot, error) {
	var about manifest
	parcel, err := openParcel(r, &about)
	if err == nil {
		err = about.check()
	}
	if err != nil {
		return Snapshot{}, err
	}
	s := about.In(dir)
	before := make(map[string]Part)
	for _, p := range earlier.Parts {
		if earlier.Format == s.Format {
			before[p.Within()] = p
		}
	}
	for _, p := range s.Parts {
		if err = p.initialize(p.GitDir, s.Format); err == nil && before[p.Within()].GitDir != "" {
			err = linkObjects(before[p.Within()].Objects[0], p.Objects[0])
		}
		if err != nil {
			return s, err
		}
	}
	err = parcel.each(len(s.Parts), func(n int, kind string) error {
		switch kind {
		case "pack":
			return Target{GitDir: s.Parts[n].GitDir}.Git().Unconfigured().Stream(ctx, parcel, io.Discard, "index-pack", "--stdin", checks(true))
		case "lfs":
			_, err := s.Parts[n].Stores[0].Put(parcel)
			return err
		}
		s.Carried = CarriedFile(dir)
		f, err := os.Create(s.Carried)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, parcel)
		return errors.Join(err, f.Close())
	})
	for _, p := range s.Parts {
		if err == nil {
			err = p.complete(ctx, before[p.Within()])
		}
	}
	if git.Complained(err) && !errors.Is(err, syscall.ENOSPC) {
		err = sandbox.Errorf(sandbox.Invalid, "the repository was refused: %v; git fsck shows what is wrong with it", err)
	} else if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, tar.ErrHeader) {
		err = damaged("%v", err)
	}
	return s, err
}

// complete checks that nothing of a received part is missing.
func (p Part) complete(ctx context.Context, before Part) error {
	g := Target{GitDir: p.GitDir}.Git().Unconfigured()
	r := git.Range{Tips: append(p.Tips(), p.Head)}
	if before.GitDir != "" && slices.Equal(before.Shallow, p.Shallow) {
		r.Not = before.Tips()
	}
	if _, err := g.Feed(ctx, r.String(), "rev-list", "--objects", "--quiet", "--stdin"); err != nil {
		return err
	}
	if tree, err := g.ObjectID(ctx, "rev-parse", p.Baseline+"^{commit}^{tree}"); err != nil || tree != p.Tree {
		return cmp.Or(err, damaged("its tree is not that of its baseline"))
	}
	const mostPacks = 32
	err := cmp.Or(p.keepTips(p.GitDir), p.linkLFS(ctx, p.Stores[0], before.Stores))
	if files, _ := os.ReadDir(filepath.Join(p.Objects[0], "pack")); err == nil && len(files) > 3*mostPacks { // with its two indexes
		_, err = g.Output(ctx, "repack", "-q", "-a", "-d", "-n", "--window=0", "--no-write-bitmap-index")
	}
	return err
}

func (m *manifest) check() error {
	var repos []Repo
	var ids []string
	for _, p := range m.Parts {
		repos, ids = append(repos, p.Repo), append(ids, p.Shallow...)
		if err := p.Refs.CheckStorable(); err != nil {
			return damaged("%v", err)
		}
	}
	switch {
	case m.Format != "sha1" && m.Format != "sha256":
		return damaged("%.80q is not a hash function of git's", m.Format)
	case !filepath.IsLocal(cmp.Or(m.Subdir, ".")) || strings.ContainsRune(m.Subdir+m.Author.Name+m.Author.Email, 0):
		return damaged("its directory or its author cannot be used")
	case len(m.Label)+len(m.Ref)+len(m.Subdir)+len(m.Author.Name)+len(m.Author.Email)+len(strings.Join(m.Notices, " ")) > 32<<10:
		return damaged("its texts are too long")
	}
	return checkRepos(m.Version, repos, ids)
}
