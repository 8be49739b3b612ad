package tree

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	maxAccounts   = 1 << 20 // bytes of /etc/passwd, and of /etc/group
	maxXattrs     = 4096
	maxXattrBytes = 256 << 10
	capability    = "security.capability"
)

// Facts is what must be known of an image's files to start a sandbox from them.
type Facts struct {
	// Passwd and Group are the text of those files, up to the last whole line in the first MiB.
	Passwd, Group string
	// HasShell is set if /bin/sh leads to a program, and HasGit if git is in a standard directory.
	HasShell, HasGit bool
	// Xattrs has file capabilities and user.* attributes, by absolute path. gVisor's EROFS has none, so they are set from inside.
	Xattrs map[string]map[string][]byte
	// XattrsLeftOut counts those for which Xattrs had no room. Capabilities are the last to be left out.
	XattrsLeftOut int
}

// Facts reads no file but /etc/passwd and /etc/group.
func (t *Tree) Facts() Facts {
	f := Facts{Passwd: t.lines("/etc/passwd"), Group: t.lines("/etc/group"), HasShell: t.isProgram("/bin/sh")}
	for _, dir := range []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"} {
		f.HasGit = f.HasGit || t.isProgram(dir+"/git")
	}
	f.gatherXattrs(t)
	return f
}

func (f *Facts) gatherXattrs(t *Tree) {
	count, size := 0, 0
	for _, wanted := range []func(string) bool{func(key string) bool { return key == capability }, isUserXattr} {
		keysOf := map[*Node][]string{} // many hard links may share many attributes
		for name, n := range t.Walk("/") {
			if len(n.Xattrs) == 0 || !n.Mode.IsRegular() && !n.Mode.IsDir() {
				continue
			}
			keys, ok := keysOf[n]
			if !ok {
				keys = slices.DeleteFunc(slices.Sorted(maps.Keys(n.Xattrs)), func(key string) bool { return !wanted(key) })
				keysOf[n] = keys
			}
			for i, key := range keys {
				cost := len(name) + len(key) + len(n.Xattrs[key])
				if count == maxXattrs || size+cost > maxXattrBytes {
					f.XattrsLeftOut += len(keys) - i
					break
				}
				count, size = count+1, size+cost
				f.setXattr(name, key, n.Xattrs[key])
			}
		}
	}
}

func (f *Facts) setXattr(name, key, value string) {
	if f.Xattrs == nil {
		f.Xattrs = map[string]map[string][]byte{}
	}
	if f.Xattrs[name] == nil {
		f.Xattrs[name] = map[string][]byte{}
	}
	f.Xattrs[name][key] = []byte(value)
}

// isUserXattr leaves out those that would steer an overlay mounted on the files.
func isUserXattr(key string) bool {
	return strings.HasPrefix(key, "user.") && !strings.HasPrefix(key, "user.overlay.") && !strings.HasPrefix(key, "user.fuseoverlayfs.")
}

func (t *Tree) isProgram(name string) bool {
	n := t.follow(name)
	return n != nil && n.Mode.IsRegular() && n.Mode&0o111 != 0
}

// lines returns "" for a file that cannot be read.
func (t *Tree) lines(name string) string {
	r, err := t.Open(t.follow(name))
	if err != nil {
		return ""
	}
	defer r.Close()
	text, err := io.ReadAll(io.LimitReader(r, maxAccounts+1))
	if err != nil || len(text) > maxAccounts {
		text = text[:bytes.LastIndexByte(text, '\n')+1]
	}
	return string(text)
}

// Account is whom a process runs as.
type Account struct {
	// Name is empty if /etc/passwd lacks the UID, unless that is 0.
	Name     string
	UID, GID int
	// Groups are the supplementary ones.
	Groups      []int
	Home, Shell string
}

// Account resolves "", a name or a UID, perhaps with :GROUP or :GID, as Docker does.
func (f Facts) Account(spec string) (Account, error) {
	// An image with no accounts still has root.
	const rootUser, rootGroup = "\nroot:x:0:0::/root:\n", "\nroot:x:0:\n"
	passwd := f.Passwd + rootUser
	found, err := user.GetExecUser(spec, &user.ExecUser{Home: "/"}, strings.NewReader(passwd), strings.NewReader(f.Group+rootGroup))
	if err != nil {
		return Account{}, sandbox.Errorf(sandbox.Invalid, "the image cannot run as %.100q (%.200s); add the account to the image, or give a number", spec, sandbox.Plain(err.Error()))
	}
	if slices.ContainsFunc(append([]int{found.Uid, found.Gid}, found.Sgids...), func(id int) bool { return id < 0 || id > 1<<31-1 }) {
		return Account{}, sandbox.Errorf(sandbox.Invalid, "the image gives %.100q an id that is out of range; correct its /etc/passwd and /etc/group", spec)
	}
	a := Account{UID: found.Uid, GID: found.Gid, Groups: found.Sgids, Home: cmp.Or(found.Home, "/")}
	name, _, _ := strings.Cut(spec, ":")
	_, notNumber := strconv.Atoi(name)
	users, err := user.ParsePasswdFilter(strings.NewReader(passwd), func(u user.User) bool {
		return u.Uid == a.UID && (name == "" || notNumber == nil || u.Name == name)
	})
	if len(users) > 0 {
		a.Name, a.Shell = users[0].Name, users[0].Shell
	}
	return a, err
}
