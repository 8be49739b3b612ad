package checkout

import (
	"context"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/lfs"
)

// UsesLFS reports whether a tree's attributes send any file through Git LFS.
func UsesLFS(ctx context.Context, g git.Git, tree string) bool {
	return usesFilter(ctx, g, tree, "lfs")
}

func usesFilter(ctx context.Context, g git.Git, tree, filter string) bool {
	_, err := g.Output(ctx, "grep", "--quiet", "--fixed-strings", "--text", "--no-textconv", "-e", "filter="+filter, tree, "--", ":(top,glob)**/.gitattributes")
	return err == nil
}

// Pointers returns the LFS pointers among the objects of a range, by the ids of their blobs.
func Pointers(ctx context.Context, g git.Git, r git.Range) (map[string]lfs.Pointer, error) {
	ids, err := g.Feed(ctx, r.String(), "rev-list", "--objects", "--no-object-names", "--stdin")
	if err != nil || ids == "" {
		return nil, err
	}
	listing, err := g.Feed(ctx, ids+"\n", "cat-file", "--batch-check=%(objecttype) %(objectsize) %(objectname)")
	if err != nil {
		return nil, err
	}
	// No pointer without an extension is of another size.
	const least, most = 126, 150
	var candidates []string
	for _, line := range git.Split(listing, "\n") {
		if f := strings.Fields(line); len(f) == 3 && f[0] == "blob" {
			if size, _ := strconv.Atoi(f[1]); size >= least && size <= most {
				candidates = append(candidates, f[2])
			}
		}
	}
	blobs, err := g.Blobs(ctx, candidates)
	pointers := make(map[string]lfs.Pointer)
	for id, text := range blobs {
		if p, ok := lfs.Parse(text); ok {
			pointers[id] = p
		}
	}
	return pointers, err
}

// Pointers are those of the part's files.
func (p Part) Pointers(ctx context.Context) (map[string]lfs.Pointer, error) {
	if !UsesLFS(ctx, p.Git(), p.Tree) {
		return nil, nil
	}
	return Pointers(ctx, p.Git(), git.Range{Tips: []string{p.Tree}})
}
