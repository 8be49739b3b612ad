package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// Git reads these repositories here, before this sandbox has had them, with
// commands that run no hook and no filter.

func isGitDir(dir string) bool {
	children, _ := os.ReadDir(dir) // then it is none
	return looksLikeGitDir(children)
}

// follow returns the real path that one of git's pointer files names, or "".
func follow(pointer string) string {
	if info, err := os.Lstat(pointer); err == nil && info.Mode().Type() == fs.ModeSymlink {
		return resolve("/", pointer)
	} else if err != nil || !info.Mode().IsRegular() || info.Size() > 8192 {
		return ""
	}
	data, _ := os.ReadFile(pointer) // then it names nothing
	return resolve(filepath.Dir(pointer), strings.TrimRight(strings.TrimPrefix(string(data), "gitdir: "), "\r\n"))
}

func resolve(from, name string) string {
	if name == "" {
		return ""
	} else if !filepath.IsAbs(name) {
		name = from + "/" + name
	}
	resolved, _ := filepath.EvalSymlinks(name) // then it is empty
	return resolved
}

// findOutside adds the git directory of a linked worktree or a submodule. That must
// point back, since an earlier sandbox could have aimed the pointer at any repository.
func (p *planner) findOutside(ctx context.Context) {
	pointer := filepath.Join(p.own.Source, ".git")
	gitDir := follow(pointer)
	if gitDir == "" || sandbox.Within(gitDir, p.own.Source) {
		return
	}
	files, _ := git.OnHost("/").Output(ctx, "config", "--file", filepath.Join(gitDir, "config"), "core.worktree") // a worktree has none
	common := cmp.Or(follow(filepath.Join(gitDir, "commondir")), gitDir)
	if !sandbox.Within(gitDir, common) || !isGitDir(common) || sandbox.Within(p.own.Source, common) ||
		follow(filepath.Join(gitDir, "gitdir")) != pointer && resolve(gitDir, files) != p.own.Source {
		p.notice("git does not work in %s, since its git directory lies outside it and does not point back; use --code clone", p.own.Target)
		return
	}
	p.outside = &Mount{Live: template.Live{Mount: sandbox.Mount{Source: common, Target: p.gitTarget, Writable: true}}}
}

// guardPointer keeps a .git file as it is, but for naming its directory as that appears inside.
func (p *planner) guardPointer(pointer string) {
	gitDir := follow(pointer)
	if gitDir != "" {
		p.checkouts[filepath.Dir(pointer)] = gitDir
	}
	if info, err := os.Lstat(pointer); err != nil || !info.Mode().IsRegular() || p.inside(gitDir) == "" {
		p.guard(pointer, template.ReadOnly, "")
		return
	}
	p.guard(pointer, template.Cover, "gitdir: "+p.inside(gitDir)+"\n")
}

func (p *planner) guardGitDir(ctx context.Context, dir string) error {
	files := ""
	for top, gitDir := range p.checkouts {
		if gitDir == dir {
			files = top
		}
	}
	isWorktree := follow(filepath.Join(dir, "commondir")) != ""
	_, noHooks := os.Lstat(filepath.Join(dir, "hooks"))
	_, noConfig := os.Lstat(filepath.Join(dir, "config"))
	switch {
	case !p.Trusted || files == "" && (p.outside == nil || dir != p.outside.Source): // as another worktree's is
		p.guard(dir, template.ReadOnly, "")
	case !isWorktree && (noHooks != nil || noConfig != nil):
		p.notice("all of %s is read-only, since hooks could otherwise be added; to commit inside, first run mkdir %[1]s/hooks", dir)
		p.guard(dir, template.ReadOnly, "")
	default:
		p.guard(dir, template.Pin, "")
		p.guard(filepath.Join(dir, "worktrees"), template.ReadOnly, "")
		// Otherwise the directory above could be moved aside, and another put in its place.
		for above := filepath.Dir(dir); strings.Contains(p.inside(above)+"/", "/modules/") && !isGitDir(above) && filepath.Base(dir) != ".git"; above = filepath.Dir(above) {
			p.guard(above, template.Pin, "")
		}
	}
	if isWorktree && files != "" { // or git worktree prune would take it for abandoned
		p.guard(filepath.Join(dir, "gitdir"), template.Cover, p.inside(files)+"/.git\n")
	}
	for _, name := range []string{"commondir", "info/attributes"} {
		p.guard(filepath.Join(dir, name), template.ReadOnly, "")
	}
	for _, input := range git.At(dir).Inputs(ctx, dir, files) {
		if err := p.guardInput(input, dir); err != nil {
			return err
		}
	}
	return cmp.Or(p.guardConfig(ctx, dir, "config", files), p.guardConfig(ctx, dir, "config.worktree", files))
}

// guardInput refuses one that is absent, which only a placeholder could keep from being made.
func (p *planner) guardInput(name, gitDir string) error {
	m, within := p.place(name)
	if m == nil || within == "." {
		return nil
	} else if _, err := os.Lstat(name); err != nil && name != filepath.Join(gitDir, "hooks") && (p.Trusted || !sandbox.Within(name, gitDir)) {
		return sandbox.Errorf(sandbox.Refused, "git would take hooks or settings from %s, which is absent and so cannot be made read-only; create it, or remove what names it from git's config or hooks", name)
	}
	for !fstree.IsReal(filepath.Dir(name)) && name != m.Source { // a link on the way could be aimed elsewhere
		name = filepath.Dir(name)
	}
	p.guard(name, template.ReadOnly, "")
	m.Inputs = append(m.Inputs, within)
	return nil
}

// ignoreSecrets keeps git inside from committing an empty stand-in, after which the host's git would track the secret.
func (p *planner) ignoreSecrets() {
	for top, gitDir := range p.checkouts {
		name := filepath.Join(cmp.Or(follow(filepath.Join(gitDir, "commondir")), gitDir), "info", "exclude")
		var added strings.Builder
		for quoted := range p.own.Secrets {
			secret, _ := strconv.Unquote(quoted) // hide quoted it
			if within, ok := strings.CutPrefix(filepath.Join(p.own.Source, secret), top+"/"); ok {
				added.WriteString("\n" + git.Pattern(within))
			}
		}
		if info, err := os.Lstat(name); err == nil && info.Mode().IsRegular() && info.Size() < 1<<20 && fstree.IsReal(name) && added.Len() > 0 {
			patterns, _ := os.ReadFile(name) // then there are none
			p.guard(name, template.Cover, string(patterns)+added.String()+"\n")
		}
	}
}

// shown are the settings that the sandbox sees. Others may hold credentials, or name what is not there.
var shown = regexp.MustCompile(`^(core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf|eol|hookspath|sparsecheckout\w*|sharedrepository)|` +
	`(extensions|index|feature|pull|push|rebase)\.[^.]*|branch\..*\.(remote|merge|rebase)|remote\..*\.(url|fetch|promisor|partialclonefilter)|submodule\.(.*\.)?(url|active))$`)

// guardConfig shows a copy of a repository's configuration, with the user's name and none of their credentials.
func (p *planner) guardConfig(ctx context.Context, dir, name, files string) error {
	name = filepath.Join(dir, name)
	if info, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || !info.Mode().IsRegular() {
		return sandbox.Errorf(sandbox.Refused, "%s is not a plain file, and so cannot be guarded; make it one, or use --code clone", name)
	}
	listing, _ := git.OnHost("/").Output(ctx, "config", "--file", name, "--null", "--list") // the rest of a broken one stays unseen
	var config strings.Builder
	set := func(key, value string) {
		section, rest, _ := strings.Cut(key, ".")
		if i := strings.LastIndexByte(rest, '.'); i >= 0 {
			section, rest = section+" "+git.Quote(checkout.Redact(rest[:i])), rest[i+1:]
		}
		fmt.Fprintf(&config, "[%s]\n\t%s = %s\n", section, rest, git.Quote(checkout.Redact(value)))
	}
	for _, entry := range git.Split(listing, "\x00") {
		key, value, hasValue := strings.Cut(entry, "\n")
		switch {
		case key == "core.worktree" && p.inside(files) != "":
			set(key, p.inside(files))
		case shown.MatchString(key) && hasValue:
			set(key, value)
		case shown.MatchString(key):
			set(key, "true")
		}
	}
	personal, _ := git.At(dir).Output(ctx, "config", "--null", "--get-regexp", `^(user\.(name|email)|core\.(autocrlf|eol))$`) // they may be unset
	for _, entry := range append([]string{"user.name\n" + git.Anonymous.Name, "user.email\n" + git.Anonymous.Email}, git.Split(personal, "\x00")...) {
		key, value, _ := strings.Cut(entry, "\n")
		set(key, value)
	}
	set("core.checkStat", "minimal") // owners and inode numbers differ inside
	set("gc.auto", "0")              // it fails on other worktrees, which are read-only
	if _, err := os.Stat(filepath.Join(dir, "lfs")); err == nil {
		set("filter.lfs.process", p.LFSFilter)
		set("filter.lfs.required", "true")
	}
	p.guard(name, template.Cover, config.String())
	return ctx.Err()
}
