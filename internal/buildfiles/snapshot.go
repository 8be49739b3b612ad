package buildfiles

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	maxTreeBytes = 64 << 20
	// maxNodes bounds what is looked at, since a small pack can hold a vast tree.
	maxNodes = 2_000_000
)

// FromSnapshot returns the files that a workspace gets from a snapshot, less .git. They are read as they are asked for,
// by one git for each repository, until ctx ends or Close.
func FromSnapshot(ctx context.Context, s checkout.Snapshot) (*Files, error) {
	// Git keeps no times. A fixed one would have make and cargo trust what they left in a cache mount.
	c := &code{ctx: ctx, now: time.Now(), repos: make(map[string]*repo)}
	for _, p := range s.Parts {
		c.repos[path.Clean(p.Path)] = newRepo(p, s.Format)
	}
	c.top = &node{mode: fs.ModeDir | 0o755}
	if r := c.repos["."]; r != nil {
		c.top.repo, c.top.id = r, r.Tree
	}
	if s.Carried != "" {
		if err := c.carry(s.Carried); err != nil {
			return nil, errors.Join(err, c.close())
		}
	}
	return &Files{c}, nil
}

// code is the source that a snapshot makes.
type code struct {
	ctx context.Context
	now time.Time

	mu      sync.Mutex
	top     *node
	nodes   int
	repos   map[string]*repo
	carried *os.File
}

type node struct {
	mode fs.FileMode
	// repo has the object id. Without one it is a carried file, or a directory of nothing else.
	repo    *repo
	id      string
	link    string
	content *io.SectionReader
	parent  *node
	// children is nil until the directory has been read, and rules until its .gitattributes has.
	children map[string]*node
	rules    *rules
}

func damaged(format string, args ...any) error {
	return sandbox.Errorf(sandbox.Invalid, "cannot build from the repository: %s; correct it", fmt.Sprintf(format, args...))
}

// load reads the directory n, whose name is dir.
func (c *code) load(n *node, dir string) error {
	if n.children != nil {
		return nil
	}
	children, rest := make(map[string]*node), ""
	if n.repo != nil {
		var err error
		if rest, err = n.repo.objects.all(c.ctx, "tree", n.id, maxTreeBytes); err != nil {
			return n.repo.Explain(err)
		}
	}
	for idBytes := len(n.id) / 2; rest != ""; rest = rest[idBytes:] {
		var about string
		about, rest, _ = strings.Cut(rest, "\x00")
		mode, name, _ := strings.Cut(about, " ")
		if len(rest) < idBytes || !isPlainName(name) {
			return damaged("%.200q holds the name %.80q", dir, name)
		} else if c.nodes++; c.nodes > maxNodes {
			return damaged("it has more than %d files", maxNodes)
		}
		child := &node{mode: 0o644, repo: n.repo, id: hex.EncodeToString([]byte(rest[:idBytes])), parent: n}
		switch mode {
		case "40000", "040000":
			child.mode = fs.ModeDir | 0o755
		case git.Gitlink:
			if child.mode, child.repo = fs.ModeDir|0o755, c.repos[path.Join(dir, name)]; child.repo != nil {
				child.id = child.repo.Tree
			}
		case git.Symlink:
			child.mode = fs.ModeSymlink | 0o777
		case "100755":
			child.mode = 0o755
		}
		children[name] = child
	}
	n.children = children
	return nil
}

func isPlainName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.Contains(name, "/") && !strings.EqualFold(name, ".git")
}

func (c *code) find(name string) (*node, error) {
	n, end := c.top, 0
	if name == "." {
		return n, nil
	}
	for part := range strings.SplitSeq(name, "/") {
		if !n.mode.IsDir() {
			return nil, absent(name)
		} else if err := c.load(n, name[:end]); err != nil {
			return nil, err
		} else if n = n.children[part]; n == nil {
			return nil, absent(name)
		}
		end = min(end+len(part)+1, len(name))
	}
	return n, nil
}

// with calls do for the node of a name, if that is of the given type, while it has the lock.
func (c *code) with(name string, kind fs.FileMode, do func(*node) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, err := c.find(name)
	if err != nil {
		return err
	} else if n.mode.Type() != kind {
		return absent(name)
	}
	return do(n)
}

func (c *code) stat(name string) (Entry, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, err := c.find(name)
	if err != nil {
		return Entry{}, err
	} else if n.mode.Type() == fs.ModeSymlink && n.link == "" && n.repo != nil {
		n.link, err = n.repo.objects.all(c.ctx, "blob", n.id, maxName)
	}
	return Entry{n.mode, c.now, n.link}, err
}

func (c *code) names(dir string) (names []string, err error) {
	err = c.with(dir, fs.ModeDir, func(n *node) error {
		err := c.load(n, dir)
		names = slices.Sorted(maps.Keys(n.children))
		return err
	})
	return names, err
}

func (c *code) close() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.repos {
		err = errors.Join(err, r.close())
	}
	if c.carried != nil {
		c.carried.Close()
	}
	return err
}
