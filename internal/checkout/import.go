package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/lfs"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Export writes the work in a directory of repositories (see RepoDir) as a
// parcel. Unless whole is set, it leaves out the commits that the sandbox started from.
func (l Ledger) Export(ctx context.Context, w io.Writer, dir string, whole bool) error {
	parcel, err := newParcel(w, l, dir)
	if err != nil {
		return err
	}
	for n, work := range l.Works {
		if len(work.Tips()) == 0 {
			continue
		}
		g, r := git.At(RepoDir(dir, n)), git.Range{Tips: work.Tips(), Not: []string{work.Head}}
		pointers, err := Pointers(ctx, g, r)
		if err != nil {
			return err
		}
		if whole {
			r.Not = nil
		}
		if err := parcel.addRepo(ctx, n, g, r, pointers, lfs.Store(filepath.Join(RepoDir(dir, n), "lfs"))); err != nil {
			return err
		}
	}
	return parcel.Close()
}

// ErrLacksStart reports that a parcel needs commits that the checkout lacks. A whole one may do.
var ErrLacksStart = errors.New("this checkout lacks the commit that the sandbox started from")

// Import takes a parcel of work into the checkout and its submodules, as a save
// does. whole is as it was for Export. It returns the work as it then stands here.
func (s Source) Import(ctx context.Context, r io.Reader, whole bool, scratch string) (l Ledger, err error) {
	parcel, err := openParcel(r, &l)
	if err == nil {
		err = l.check()
	}
	if err != nil {
		return l, err
	}
	targets := make(map[int]Source)
	for n, w := range l.Works {
		if len(w.Tips()) == 0 {
			continue
		}
		sub, ok := s.Module(ctx, w.Repo)
		if !ok {
			return l, sandbox.Errorf(sandbox.Conflict, "there is work in submodule %.200s, which %s lacks; if that is the right checkout, run git submodule update --init --recursive", w.Path, s.Top)
		} else if !whole && w.Head != "" && !sub.git().Has(ctx, w.Head) {
			return l, ErrLacksStart
		}
		targets[n] = sub
	}
	admitted := make(map[int]bool)
	err = parcel.each(len(l.Works), func(n int, kind string) error {
		sub, ok := targets[n]
		if !ok || kind == carriedEntry {
			return damaged("it has an entry that no work needs")
		} else if kind == "lfs" {
			_, err := sub.store.Put(parcel)
			return err
		}
		admitted[n] = true
		return sub.admit(ctx, parcel, l.Works[n], whole, filepath.Join(scratch, "quarantine"))
	})
	if err == nil { // a sender reports a failure after its last byte
		_, err = io.Copy(io.Discard, io.LimitReader(r, 1<<20))
	}
	if err == nil && len(admitted) < len(targets) {
		err = damaged("it ends early")
	}
	for n := len(l.Works) - 1; n >= 0 && err == nil; n-- {
		if admitted[n] {
			err = Target{GitDir: targets[n].GitDir}.Publish(ctx, l.ID, l.Name, &l.Works[n])
		}
	}
	return l, err
}

func (s Source) admit(ctx context.Context, pack io.Reader, w Work, whole bool, dir string) error {
	t := Target{GitDir: s.GitDir}
	trial, err := t.Quarantine(ctx, dir, pack, w.Tips(), true)
	if git.Complained(err) && !whole {
		return fmt.Errorf("%w (%w)", ErrLacksStart, err)
	} else if err != nil {
		return err
	}
	if head, _ := s.Resolve(ctx, ""); whole && head != "" && w.Head != "" { // one with no commit may take anything
		if shared, err := trial.LookUp(ctx, "merge-base", head, w.Head); err != nil || shared == "" {
			return sandbox.Errorf(sandbox.Conflict, "%s shares no history with the sandbox's code; run this in a clone of that", cmp.Or(s.Top, s.GitDir))
		}
	}
	return t.Admit(ctx, dir)
}

func (l Ledger) check() error {
	var repos []Repo
	var ids []string
	for _, w := range l.Works {
		repos, ids = append(repos, w.Repo), slices.Concat(ids, w.Tips(), w.Earlier)
	}
	if sandbox.ValidateName("id", l.ID) != nil || sandbox.ValidateName("name", l.Name) != nil {
		return damaged("it names no sandbox")
	}
	return checkRepos(l.Version, repos, ids)
}
