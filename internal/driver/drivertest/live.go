package drivertest

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// mount returns false for a boundary that declares no guarded mount, once it has refused one.
func (r *rig) mount(request client.CreateRequest) (box, bool) {
	r.Helper()
	request.Code = cmp.Or(request.Code, "mount")
	b, err := r.tryCreate(request)
	if !r.takesMounts() {
		equal(r, "the refusal", client.CodeOf(err), client.CodeUnsupported)
		return b, false
	}
	r.must(err)
	return b, true
}

// cannot checks that each script fails inside and, as a control, works on a copy of the checkout.
func (b box) cannot(repo testenv.Repo, scripts ...string) {
	b.r.Helper()
	for _, script := range scripts {
		if b.try(script).ExitCode == 0 {
			b.r.Errorf("%s: it worked", script)
		}
		control := filepath.Join(testenv.Dir(b.r), "copy")
		repo.Sh("cp -a . " + control + "; cd " + control + "; " + script)
	}
}

func liveMount(r *rig) {
	dir := testenv.Dir(r)
	r.must(os.Mkdir(dir+"/sub", 0o700), os.WriteFile(dir+"/sub/old", []byte("host\n"), 0o600))
	owner := fstree.Self()
	if owner.UID == 0 { // neither root's id nor the one inside
		owner = fstree.Owner{UID: 1001, GID: 1002}
		r.must(fstree.Give(dir, owner))
	}
	b, ok := r.mount(client.CreateRequest{Repo: dir})
	if !ok {
		return
	}
	equal(r, "the host's file", b.sh("cat sub/old; echo inside >>sub/old; mkdir made; echo new >made/new; mv sub moved"), "host")
	equal(r, "its edit, at once", r.read(dir+"/moved/old"), "host\ninside\n")
	r.must(os.WriteFile(dir+"/made/new", []byte("from the host\n"), 0))
	equal(r, "the host's edit, at once", b.sh("cat made/new"), "from the host")
	b.try("chown 5:5 made/new; chmod u+s made/new; chmod g+s moved/old; cp made/new copy; install -m 4755 copy setuid")
	if r.traits.RootUser {
		equal(r, "as root", b.exec(client.Command{Cmd: "touch by-root; chown -R 0:0 .; chmod u+s by-root; test -e by-root", User: "root"}).ExitCode, 0)
	}
	removal := r.remove(b)
	equal(r, "what it leaves", fmt.Sprint(removal.Branch, removal.Remains, removal.Warnings), "<nil> []")
	for name, about := range testenv.Fingerprint(r, dir) {
		if f := strings.Fields(about); f[0] != fmt.Sprintf("%d:%d", owner.UID, owner.GID) || strings.ContainsAny(f[1], "ug") {
			r.Errorf("%s is %s %s on the host", name, f[0], f[1])
		}
	}
}

// watchedMount checks what the manual says of each boundary.
func watchedMount(r *rig) {
	dir := testenv.Dir(r)
	b, ok := r.mount(client.CreateRequest{Repo: dir})
	if !ok {
		return
	}
	feed, err := r.api.Watch(r.ctx, b.ID, ".", false)
	r.must(err)
	defer feed.Close()
	r.must(os.WriteFile(dir+"/by-host", nil, 0o644))
	b.sh("test -e by-host; touch by-sandbox")
	first, err := feed.Next()
	r.must(err)
	if declared := strings.Contains(strings.Join(b.Notices, "\n"), "poll"); declared != r.traits.MissesHostEdits || declared != (first.Path == "by-sandbox") {
		r.Errorf("the first event is of %s, and the notices are %q", first.Path, b.Notices)
	}
}

func guardedMount(r *rig) {
	repo := testenv.NewFullRepo(r)
	repo.Sh(`mkdir -p conf .husky; echo hunter2 | tee conf/server.key conf/mine lib/.env.local; echo public >.env.example; git add .env.example
		git remote add origin https://me:hunter2@example.invalid/r; git config http.extraHeader hunter2; git config core.hooksPath .husky`)
	before := testenv.Fingerprint(r, repo.Dir)
	b, ok := r.mount(client.CreateRequest{Repo: repo.Dir + "/dir", Hide: []string{"/conf/mine"}})
	if !ok {
		return
	}
	equal(r, "the litter", fmt.Sprint(testenv.Differing(before, testenv.Fingerprint(r, repo.Dir))), "[]")
	equal(r, "where it starts", b.sh("pwd; cat ../.env.example"), "/workspace/dir\npublic")
	const search = "grep -rq hunter2 ."
	b.Workdir = b.Workspace
	b.cannot(repo, search, "echo x >.env", "rm .env", "mv .env other", "ln .env other", "echo x >.git/hooks/pre-commit", "echo x >.husky/pre-commit", "mv .git/hooks .git/aside",
		"git config core.fsmonitor x", "cp .git/config c && mv c .git/config", "mv .git aside", "mv .git/modules .git/aside",
		"git -C lib config core.fsmonitor x", "echo x >.git/modules/lib/hooks/pre-commit", "echo gitdir: x >lib/.git")
	b.sh("git -C lib commit -qam Inside; seq 5 >new.bin; git add -A; git commit -qm Inside")
	equal(r, "the stand-ins that it committed", repo.Git("ls-files", "conf"), "")
	equal(r, "its commits on the host", repo.Sh("git log -1 --format='%s %an'; git -C lib log -1 --format=%s; git cat-file -s HEAD:new.bin; git -c core.hooksPath=/dev/null cat-file --filters HEAD:new.bin | tail -n 1"), "Inside Test\nInside\n127\n5")

	// Git and editors save a file by replacing it, which takes away a mount on it.
	repo.Sh("git config a.b hunter2; sed -i s/KEY/OTHER/ .env")
	testenv.Eventually(r, "the guards are back", func() bool { return b.try(search).ExitCode == 1 })
	b.cannot(repo, "git config core.fsmonitor x", "rm .env")

	b.sh(`mv conf hidden; git init -q deep/nested; echo x >.envrc; ln -s /etc/passwd out; echo harmless >notes; echo . >.git/modules/lib/commondir`)
	b.signalFromOutside(syscall.SIGKILL)
	testenv.Eventually(r, "it has stopped", func() bool { return b.state().State == client.StateStopped })
	_, err := r.api.Start(r.ctx, b.ID)
	r.must(err)
	equal(r, "secrets whose directory it had moved", b.sh("cat hidden/*"), "")
	_, err = r.tryCreate(client.CreateRequest{Repo: repo.Dir + "/deep/nested"})
	equal(r, "a sandbox of the planted repository", client.CodeOf(err), client.CodeRefused)
	var warned []string
	for _, w := range r.remove(b).Warnings {
		warned = append(warned, w.Kind+" "+strings.TrimPrefix(w.Path, repo.Dir+"/"))
	}
	equal(r, "the report", strings.Join(warned, ", "), "added deep/nested/.git, modified .git/config, added .git/modules/lib/commondir, renamed hidden/mine, renamed hidden/server.key, added .envrc, added out")
	equal(r, "the secret", r.read(repo.Dir+"/.env"), "OTHER=hunter2\n")
}

func untrustedMount(r *rig) {
	if r.traits.Isolation < sandbox.OwnKernel {
		r.Skip("this boundary takes no untrusted code")
	}
	repo := testenv.NewFullRepo(r)
	repo.Sh("echo hunter2 >dir/.env; git config include.path ../dir/more.log")
	request := client.CreateRequest{Code: "mount", Repo: repo.Dir, Boundary: r.traits.Name}
	_, err := r.api.Create(r.ctx, request)
	if !r.takesMounts() {
		equal(r, "the refusal", client.CodeOf(err), client.CodeUnsupported)
		return
	}
	r.contains("with an included file that it could make", fmt.Sprint(err), "more.log, which is absent")
	repo.Write("dir/more.log", "")
	before := testenv.Fingerprint(r, repo.Dir)
	s, err := r.api.Create(r.ctx, request)
	r.must(err)
	r.ids = append(r.ids, s.ID)
	b := box{s, r}
	r.contains("the notices", strings.Join(s.Notices, "\n"), "warning: untrusted code")
	equal(r, "git inside", b.sh("git status --porcelain; git log -1 --format=%s"), "M a.txt\n M lib\nAdd a submodule and a large file")
	b.cannot(repo, "git commit -qam x", "git -C lib commit -qam x", "touch .git/commondir", "mv .git aside", "rm .git/HEAD", "mv dir aside", "mv lib aside", "echo x >dir/more.log")
	b.signalFromOutside(syscall.SIGKILL)
	r.remove(b)
	equal(r, "the litter after a kill", fmt.Sprint(testenv.Differing(before, testenv.Fingerprint(r, repo.Dir))), "[]")
}

func mountedWorktree(r *rig) {
	repo, dir := testenv.NewFullRepo(r), testenv.Dir(r)
	repo.Sh("mkdir -p .git/hooks; for name in own sibling; do git worktree add -q -b $name " + dir + "/$name; done; cd " + dir + "/own; git submodule -q update --init; echo x >../sibling/staged; git -C ../sibling add staged")
	const pointers = "cat .git/worktrees/*/gitdir; git worktree list --porcelain | grep -v HEAD"
	before := repo.Sh(pointers)
	for _, mounted := range []string{dir + "/own", repo.Dir} {
		b, ok := r.mount(client.CreateRequest{Repo: mounted})
		if !ok {
			return
		}
		b.sh("git status; git -C lib log -1; echo x >new; git add new; git commit -qm Inside")
		b.try("git worktree repair; git worktree repair /workspace; git worktree prune; git gc --prune=now; git worktree remove --force sibling")
		equal(r, "a planted hook", b.try("echo x >$(git rev-parse --git-path hooks)/pre-commit").ExitCode, 1)
		equal(r, "the report", len(r.remove(b).Warnings), 0)
		equal(r, "the commit on the host", repo.Git("-C", mounted, "log", "-1", "--format=%s"), "Inside")
		equal(r, "the worktrees", repo.Sh(pointers), before)
		equal(r, "the sibling", repo.Sh("cd "+dir+"/sibling; git fsck --no-dangling; git status --porcelain; git show :staged"), "A  staged\nx")
	}
}

func writableMounts(r *rig) {
	outer, secret := testenv.Dir(r), testenv.Dir(r)
	r.must(os.MkdirAll(outer+"/out/tools", 0o755), os.WriteFile(outer+"/out/.env", []byte("hunter2"), 0o644), os.Chmod(secret, 0o755))
	b, ok := r.mount(client.CreateRequest{Code: "none", Mounts: []client.Mount{{Source: outer + "/out", Target: "/mnt/out", Writable: true}, {Source: outer + "/out/tools", Target: "/opt/tools"}}})
	if !ok {
		return
	}
	equal(r, "the secret", b.sh("cd /mnt/out; echo made >result; cat .env; rmdir tools; ln -s "+secret+" tools"), "")
	equal(r, "the result", r.read(outer+"/out/result"), "made\n")
	_, err := r.api.Stop(r.ctx, b.ID)
	r.must(err)
	_, err = r.api.Start(r.ctx, b.ID)
	r.contains("a start after a mount's source became a link", fmt.Sprint(err), "now leads to "+secret)

	engine, err := new(net.ListenConfig).Listen(r.ctx, "unix", outer+"/out/docker.sock")
	r.must(err)
	defer engine.Close()
	userHome, _ := os.UserHomeDir() // without one, that case is refused for being no path
	for _, source := range []string{"/", "/home", cmp.Or(userHome, "/root"), "/etc", string(r.home), outer, outer + "/out/docker.sock"} {
		_, asCode := r.tryCreate(client.CreateRequest{Code: "mount", Repo: source})
		_, asMount := r.tryCreate(client.CreateRequest{Mounts: []client.Mount{{Source: source, Target: "/mnt/x", Writable: true}}})
		equal(r, "mounting "+source, fmt.Sprint(client.CodeOf(asCode), " ", client.CodeOf(asMount)), "refused refused")
	}
}
