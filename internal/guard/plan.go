package guard

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/hazard"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// planner plans the guards of one directory.
type planner struct {
	Options
	own *Mount
	// outside is its repository's git directory, if that lies elsewhere, as a linked worktree's does. It goes at gitTarget.
	outside   *Mount
	gitTarget string
	notices   []string
	// checkouts maps the top of each checkout to its git directory.
	checkouts map[string]string
	tracked   map[string]map[string]bool
}

func (p *planner) notice(format string, args ...any) {
	p.notices = append(p.notices, sandbox.Plain(fmt.Sprintf(format, args...)))
}

// place returns the mount that shows a host path, and the name of that there.
func (p *planner) place(name string) (*Mount, string) {
	for _, m := range []*Mount{p.own, p.outside} {
		if m != nil && sandbox.Within(name, m.Source) {
			return m, cmp.Or(strings.TrimPrefix(name[len(m.Source):], "/"), ".")
		}
	}
	return nil, ""
}

// inside returns a host path as the sandbox sees it, or "".
func (p *planner) inside(name string) string {
	if m, within := p.place(name); m != nil {
		return path.Join(m.Target, within)
	}
	return ""
}

// guard passes over what is absent or is not mounted. Of two guards of one path, a cover stands, or else the first.
func (p *planner) guard(name string, kind template.GuardKind, content string) {
	m, within := p.place(name)
	if _, err := os.Lstat(name); m == nil || err != nil {
		return
	}
	g := template.Guard{Path: []byte(within), Kind: kind, Content: []byte(content)}
	switch i := slices.IndexFunc(m.Guards, func(other template.Guard) bool { return string(other.Path) == within }); {
	case within == ".":
		m.Writable = m.Writable && kind == template.Pin
	case i >= 0 && kind == template.Cover:
		m.Guards[i] = g
	case i < 0 && len(m.Guards) <= maxGuards:
		m.Guards = append(m.Guards, g)
	}
}

func (p *planner) plan(ctx context.Context) error {
	if slices.Contains(strings.Split(p.own.Source, "/"), ".git") || isGitDir(p.own.Source) {
		return sandbox.Errorf(sandbox.Refused, "it is a git directory, or part of one; mount its checkout, or mount it read-only")
	}
	p.checkouts, p.tracked = make(map[string]string), make(map[string]map[string]bool)
	var pointers, gitDirs, secrets []string
	var refusal error
	visit := func(top string) func(entry) {
		return func(e entry) {
			name := filepath.Join(top, e.name)
			switch {
			case e.Type() == fs.ModeSocket && sandbox.IsEngineSocket(name):
				refusal = sandbox.Errorf(sandbox.Refused, "it holds %s, a container engine's socket; mount a directory that does not", name)
			case e.Type() == fs.ModeSocket, e.unreadable: // the sandbox might unlock what could not be looked through
				p.guard(name, template.Cover, "")
			case e.isGitDir:
				if gitDirs = append(gitDirs, name); e.Name() == ".git" {
					p.checkouts[filepath.Dir(name)] = name
				}
			case e.Name() == ".git":
				pointers = append(pointers, name)
			case !e.inGit && hazard.IsSecret(e.name, e.IsDir(), p.Hide):
				secrets = append(secrets, name)
			case e.inGit && e.Name() == "FETCH_HEAD" && !p.Trusted: // it names URLs
				p.guard(name, template.Cover, "")
			}
		}
	}
	if err := walk(ctx, p.own.Source, visit(p.own.Source)); err != nil || refusal != nil {
		return cmp.Or(err, refusal)
	}
	if p.findOutside(ctx); p.outside != nil {
		gitDirs = append(gitDirs, p.outside.Source)
		if err := walk(ctx, p.outside.Source, visit(p.outside.Source)); err != nil {
			return err
		}
	}
	for _, pointer := range pointers {
		p.guardPointer(pointer)
	}
	slices.Sort(gitDirs)
	for _, dir := range gitDirs {
		if err := p.guardGitDir(ctx, dir); err != nil {
			return err
		}
	}
	err := p.hide(ctx, secrets)
	if p.Trusted {
		p.ignoreSecrets()
	} else {
		p.pinAbove()
	}
	return err
}

// pinAbove keeps each directory above a guard from being moved aside with it. Trusted
// code is spared that, since git mv fails between directories that are mounts.
func (p *planner) pinAbove() {
	guarded := make(map[string]bool)
	for _, g := range p.own.Guards {
		guarded[string(g.Path)] = true
	}
	for name := range guarded {
		above := ""
		for part := range strings.SplitSeq(path.Dir(name), "/") {
			if above = path.Join(above, part); guarded[above] || above == "." {
				break
			}
			p.guard(filepath.Join(p.own.Source, above), template.Pin, "")
		}
	}
}

// hide covers those of the files that git does not track. Each directory comes before what is in it.
func (p *planner) hide(ctx context.Context, candidates []string) error {
	var hidden []string
	showsSome := slices.ContainsFunc(p.Hide, func(pattern string) bool { return strings.HasPrefix(pattern, "!") })
	for _, name := range candidates {
		name, err := filepath.EvalSymlinks(name) // the secret is where a link leads
		m, within := p.place(name)
		if err != nil || m != p.own || within == "." || len(hidden) > 0 && sandbox.Within(within, hidden[len(hidden)-1]) {
			continue
		}
		if info, err := os.Lstat(name); err == nil && (!info.IsDir() || !showsSome) && !p.isTracked(ctx, name) {
			p.guard(name, template.Cover, "")
			p.own.Secrets[strconv.Quote(within)], hidden = inodeOf(info), append(hidden, within)
		}
	}
	if slices.Sort(hidden); len(hidden) > 0 {
		const named = 5
		hidden = slices.Compact(hidden)
		list := strings.Join(hidden[:min(named, len(hidden))], ", ")
		if len(hidden) > named {
			list += fmt.Sprintf(" and %d more", len(hidden)-named)
		}
		p.notice("these look secret, and appear empty in %s: %.600s; --hide '!PATTERN' shows one", p.own.Target, list)
	}
	return ctx.Err()
}

// isTracked also counts a directory that holds a tracked file. Where git cannot say, or has it empty, nothing is.
func (p *planner) isTracked(ctx context.Context, name string) bool {
	top := filepath.Dir(name)
	for p.checkouts[top] == "" {
		if top == p.own.Source {
			return false
		}
		top = filepath.Dir(top)
	}
	if p.tracked[top] == nil {
		p.tracked[top] = make(map[string]bool)
		listing, _ := git.At(p.checkouts[top]).Output(ctx, "ls-files", "-z", "--stage", "--full-name")
		for _, line := range git.Split(listing, "\x00") {
			about, file, _ := strings.Cut(line, "\t")
			if strings.Contains(about, " e69de29bb2d1") || strings.Contains(about, " 473a0f4c3be8") { // git's empty blobs, as of a stand-in
				continue
			}
			for ; file != "." && file != "/" && !p.tracked[top][file]; file = path.Dir(file) {
				p.tracked[top][file] = true
			}
		}
	}
	return p.tracked[top][name[len(top)+1:]]
}
