package sudo

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/passwd"
)

// account is a user, with the groups that a command gets.
type account struct {
	name, home, shell string
	uid, gid          int
	groups            []int
}

// accounts are the lines of /etc/passwd and /etc/group, split into fields.
type accounts struct{ users, groups [][]string }

func readAccounts() accounts {
	users, _ := os.ReadFile("/etc/passwd") // root may have removed them, and numbers still work
	group, _ := os.ReadFile("/etc/group")
	return accounts{split(string(users), 7), split(string(group), 4)}
}

func split(text string, fields int) (records [][]string) {
	for f := range passwd.Records(text, fields) {
		if number(f[2]) >= 0 {
			records = append(records, f)
		}
	}
	return records
}

// number is -1 for what is no id.
func number(text string) int {
	if id, ok := passwd.ParseID(text); ok {
		return id
	}
	return -1
}

func byNumber(id int) string { return "#" + strconv.Itoa(id) }

// find takes a name, or # and a number, which need not be listed. The id is -1 if there is none.
func find(records [][]string, name string) (id int, record []string) {
	if i := slices.IndexFunc(records, func(f []string) bool { return f[0] == name || "#"+f[2] == name }); i >= 0 {
		return number(records[i][2]), records[i]
	} else if digits, ok := strings.CutPrefix(name, "#"); ok {
		return number(digits), nil
	}
	return -1, nil
}

func (all accounts) user(name string) (account, error) {
	uid, f := find(all.users, name)
	if uid < 0 || f != nil && number(f[3]) < 0 {
		return account{}, fmt.Errorf("unknown user %.100s; name one from /etc/passwd", name)
	} else if f == nil {
		return account{name: name, home: "/", shell: "/bin/sh", uid: uid, gid: uid, groups: []int{uid}}, nil
	}
	a := account{name: f[0], home: cmp.Or(f[5], "/"), shell: cmp.Or(f[6], "/bin/sh"), uid: uid, gid: number(f[3])}
	a.groups = []int{a.gid}
	for _, g := range all.groups {
		if gid := number(g[2]); gid != a.gid && slices.Contains(strings.Split(g[3], ","), a.name) {
			a.groups = append(a.groups, gid)
		}
	}
	return a, nil
}

// target is who the command runs as. A group alone leaves the user as it is.
func (all accounts) target(o options, caller account) (account, error) {
	if o.group == "" {
		return all.user(cmp.Or(o.user, byNumber(0)))
	}
	a, err := all.user(cmp.Or(o.user, byNumber(caller.uid)))
	if a.gid, _ = find(all.groups, o.group); err == nil && a.gid < 0 {
		err = fmt.Errorf("unknown group %.100s; name one from /etc/group", o.group)
	}
	return a, err
}
