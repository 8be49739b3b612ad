package checkout

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/lfs"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// A parcel carries code to a daemon that shares no files with its client, or
// work back. It is a tar stream: about.json, then for the Nth repository N/pack
// and each N/lfs/OID, and last carried.tar.

// Version is that of a parcel's about.json, and of a stored Ledger.
const Version = 1

const (
	aboutEntry   = "about.json"
	carriedEntry = "carried.tar"
	maxAbout     = 64 << 20
)

type parcelWriter struct {
	*tar.Writer
	// scratch holds each pack until its size is known.
	scratch string
}

func newParcel[About any](w io.Writer, about About, scratch string) (parcelWriter, error) {
	p := parcelWriter{tar.NewWriter(w), scratch}
	data, err := json.Marshal(about)
	if err == nil {
		err = p.add(aboutEntry, int64(len(data)), bytes.NewReader(data))
	}
	return p, err
}

func (p parcelWriter) add(name string, size int64, content io.Reader) error {
	if err := p.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: size}); err != nil {
		return err
	}
	_, err := io.CopyN(p, content, size)
	return err
}

func (p parcelWriter) addFile(name, file string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return p.add(name, info.Size(), f)
}

// addRepo adds a range of objects, and those of the LFS objects that the stores have.
func (p parcelWriter) addRepo(ctx context.Context, n int, g git.Git, r git.Range, pointers map[string]lfs.Pointer, stores ...lfs.Store) error {
	f, err := os.CreateTemp(p.scratch, "pack")
	if err != nil {
		return err
	}
	err = errors.Join(g.Pack(ctx, r, f), f.Close())
	if err == nil {
		err = p.addFile(fmt.Sprint(n, "/pack"), f.Name())
	}
	for _, pointer := range pointers {
		if file := lfs.Find(pointer, stores...); file != "" && err == nil {
			err = p.addFile(fmt.Sprint(n, "/lfs/", pointer.OID), file)
		}
	}
	return errors.Join(err, os.Remove(f.Name()))
}

// parcelReader reads one that may be hostile.
type parcelReader struct{ *tar.Reader }

func damaged(format string, args ...any) error {
	return sandbox.Errorf(sandbox.Invalid, "the parcel of code is not valid: %s; use the same version of Paddock at both ends", fmt.Sprintf(format, args...))
}

func openParcel[About any](r io.Reader, about *About) (parcelReader, error) {
	p := parcelReader{tar.NewReader(r)}
	header, err := p.Next()
	if err != nil {
		return p, damaged("%v", err)
	} else if header.Name != aboutEntry || header.Size > maxAbout {
		return p, damaged("it does not begin with an %s of up to %s", aboutEntry, sandbox.FormatSize(maxAbout))
	}
	decoder := json.NewDecoder(p)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(about); err != nil {
		return p, damaged("%.200s", err)
	}
	return p, nil
}

// each visits the entries that are left. kind is pack, lfs or carriedEntry.
func (p parcelReader) each(repos int, visit func(n int, kind string) error) error {
	for {
		header, err := p.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		number, rest, _ := strings.Cut(header.Name, "/")
		kind, _, _ := strings.Cut(rest, "/")
		n, badNumber := strconv.Atoi(number)
		switch {
		case header.Typeflag != tar.TypeReg || header.PAXRecords["GNU.sparse.major"]+header.PAXRecords["GNU.sparse.size"] != "":
			return damaged("%.80q is not a plain file", header.Name)
		case header.Name == carriedEntry:
			err = visit(0, carriedEntry)
		case badNumber == nil && n >= 0 && n < repos && (kind == "pack" || kind == "lfs"):
			err = visit(n, kind)
		default:
			return damaged("it has an entry %.80q", header.Name)
		}
		if err != nil {
			return err
		}
	}
}

// checkRepos refuses a list of repositories whose names would lead elsewhere, or whose ids are not ids.
func checkRepos(version int, repos []Repo, ids []string) error {
	if version != Version {
		return damaged("its version is %d, not %d", version, Version)
	} else if len(repos) == 0 || len(repos) > maxModules+1 || repos[0].Path != "" || len(repos[0].Names) > 0 {
		return damaged("it lacks a top repository, or has too many")
	}
	for i, r := range repos {
		ids = append(ids, r.Baseline, r.Tree, cmp.Or(r.Head, r.Baseline))
		if i > 0 && (!isSafeName(r.Path) || len(r.Names) > maxModuleDepth || !slices.ContainsFunc(repos[:i], r.IsChildOf) ||
			!isSafeName(r.Names[len(r.Names)-1]) || slices.ContainsFunc(repos[:i], func(other Repo) bool { return other.Path == r.Path || clash(r, other) })) {
			return damaged("the submodule %.80q is out of place", r.Path)
		}
	}
	for _, id := range ids {
		if !git.IsObjectID(id) {
			return damaged("%.80q is not an object id", id)
		}
	}
	return nil
}
