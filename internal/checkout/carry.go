package checkout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// carry packs the ignored files that the globs pick.
func (t *taker) carry(ctx context.Context) error {
	top, ok := t.checkouts[""]
	if !ok {
		return sandbox.Invalid.At("carry", "a URL has no ignored files to carry in; leave out --carry, and use paddock cp")
	}
	var all []string
	for i, p := range t.Parts {
		names, err := t.ignoredIn(ctx, p)
		if err != nil {
			return err
		}
		// A ref may not ignore what the checkout does, and a secret must not end up on the branch.
		const mostNamed = 1000
		for n, name := range names {
			if all = append(all, path.Join(p.Path, name)); n < mostNamed {
				t.Parts[i].Excludes = fmt.Appendf(t.Parts[i].Excludes, "%s\n", git.Pattern(name))
			}
		}
	}
	for _, glob := range t.Carry {
		if !slices.ContainsFunc(all, func(name string) bool {
			return doublestar.MatchUnvalidated(path.Clean(glob), name) || doublestar.MatchUnvalidated(path.Clean(glob)+"/**", name)
		}) {
			t.notice("carried nothing in for %.200q, which matches no ignored file from the top of the checkout", glob)
		}
	}
	root, err := os.OpenRoot(top.Top)
	if err != nil {
		return err
	}
	defer root.Close()
	t.Carried = filepath.Join(t.Scratch, "carried.tar")
	f, err := os.Create(t.Carried)
	if err != nil {
		return err
	}
	return errors.Join(archive.PackFiles(f, root, all), f.Close())
}

func (t *taker) ignoredIn(ctx context.Context, p Part) ([]string, error) {
	s, hasFiles := t.checkouts[p.Path]
	var specs []string
	for _, glob := range t.Carry {
		glob = path.Clean(glob)
		if rest, ok := strings.CutPrefix(glob, p.Path+"/"); ok || p.Path == "" || strings.HasPrefix(glob, "**/") {
			specs = append(specs, ":(glob)"+rest, ":(glob)"+rest+"/**")
		}
	}
	if !hasFiles || len(specs) == 0 {
		return nil, nil
	}
	listing, err := s.git().Output(ctx, append([]string{"ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--"}, specs...)...)
	if err != nil || listing == "" {
		return nil, err
	}
	tracked, err := p.Git().Tree(ctx, p.Tree)
	return slices.DeleteFunc(git.Split(listing, "\x00"), func(name string) bool {
		for rest := name; rest != "."; rest = path.Dir(rest) {
			if tracked[rest].ID != "" {
				return true
			}
		}
		return strings.HasSuffix(name, "/") // a nested repository
	}), err
}
