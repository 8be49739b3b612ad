package dockerfile

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
)

// transfer is a COPY or an ADD. --link is not here: it changes only what BuildKit can cache.
type transfer struct {
	instructions.SourcesAndDest
	isAdd, parents               bool
	from, owner, chmod, checksum string
	exclude                      []string
	unpack                       *bool
}

func (s *stage) transfer(ctx context.Context, title string, t transfer) error {
	like := copying{to: s.absolute(t.DestPath), owner: t.owner, chmod: t.chmod}
	if strings.HasSuffix(t.DestPath, "/") || path.Base(t.DestPath) == "." {
		like.to += "/"
	}
	if t.checksum != "" && (len(t.SourcePaths) != 1 || !webSource.MatchString(t.SourcePaths[0])) {
		return invalid("--checksum is for one URL; give each its own ADD, and files none")
	} else if _, err := parseChmod(t.chmod); err != nil {
		return err
	}
	var copies []copying
	for _, source := range t.SourcePaths {
		c, isWeb := like, webSource.MatchString(source)
		if c.unpack = t.isAdd && !isWeb; t.unpack != nil {
			c.unpack = *t.unpack
		}
		var err error
		switch {
		case t.from == "" && gitSource.MatchString(source):
			return errGitSource()
		case isWeb && !t.isAdd:
			return invalid("COPY takes no URL; use ADD")
		case isWeb:
			c.origin, err = s.fromWeb(source, t.checksum)
		default:
			c.origin, err = s.origin(ctx, t.from, selection{source: source, exclude: t.exclude, parents: t.parents})
		}
		if err != nil {
			return err
		}
		copies = append(copies, c)
	}
	for _, heredoc := range t.SourceContents {
		like.origin = inline(path.Base(heredoc.Path), []byte(heredoc.Data), 0o644)
		copies = append(copies, like)
	}
	var err error
	s.root, err = s.copy(ctx, s.root, title, copies)
	return err
}

func errGitSource() error {
	return unsupported("Paddock does not add a git repository; fetch it with RUN git clone")
}

// selection is one source of a COPY, or that of a mount, which is literal.
type selection struct {
	source           string
	exclude          []string
	parents, literal bool
}

func (sel selection) in(ctx context.Context, v view, looks *int) (_ []pick, err error) {
	s := &selector{ctx: ctx, view: v, looks: looks}
	if sel.literal {
		p, err := s.pick(path.Join("/", sel.source))
		return []pick{p}, err
	} else if s.exclude, err = compilePatterns(sel.exclude); err != nil {
		return nil, err
	}
	return s.source(sel.source, sel.parents)
}

// origin selects files of the context or, if from is set, of a stage or an image.
func (s *stage) origin(ctx context.Context, from string, sel selection) (origin, error) {
	if from == "" {
		if err := s.openContext(); err != nil {
			return origin{}, err
		}
		picks, err := sel.in(ctx, s.context, &s.looks)
		if err != nil {
			return origin{}, err
		}
		return fromCode(s.code, picks)
	}
	root, err := s.other(ctx, from)
	key := keyOf(slices.Concat([]string{"root", fmt.Sprint(root.layers, sel.parents, sel.literal), sel.source}, sel.exclude)...)
	return origin{key, func(ctx context.Context, _ string) ([]pick, error) {
		t, err := s.treeOf(ctx, root)
		if err != nil {
			return nil, err
		}
		return sel.in(ctx, treeView{t}, &s.looks)
	}}, err
}
