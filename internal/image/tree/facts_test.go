package tree

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestFacts(t *testing.T) {
	if got := New().Facts(); !reflect.DeepEqual(got, Facts{}) {
		t.Errorf("an empty tree has %+v", got)
	}
	got := of(t, []file{
		{Name: "usr/bin/dash", Mode: 0o755}, {Name: "usr/bin/sh", Link: "dash"}, {Name: "bin", Link: "usr/bin"}, {Name: "usr/bin/git", Link: "gone"},
		{Name: "passwd", Text: "p"}, {Name: "etc/passwd", Link: "/passwd"}, {Name: "etc/group", Text: "g\n" + strings.Repeat("x", maxAccounts)},
		{Name: "ping", Xattrs: map[string]string{capability: "c", "user.a": "b", "user.overlay.opaque": "y", "trusted.overlay.redirect": "/", "security.selinux": "s"}},
	}).Facts()
	want := Facts{Passwd: "p", Group: "g\n", HasShell: true, Xattrs: map[string]map[string][]byte{"/ping": {capability: []byte("c"), "user.a": []byte("b")}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %.500v", got)
	}
}

func TestCapabilitiesAreTheLastToBeLeftOut(t *testing.T) {
	many := map[string]string{}
	for i := range maxXattrs + 2 {
		many[fmt.Sprint("user.", i)] = "x"
	}
	f := of(t, []file{{Name: "a", Xattrs: many}, {Name: "z", Xattrs: map[string]string{capability: "c"}}}).Facts()
	if len(f.Xattrs["/a"]) != maxXattrs-1 || len(f.Xattrs["/z"]) != 1 || f.XattrsLeftOut != 3 {
		t.Errorf("kept %d and %d, and left out %d", len(f.Xattrs["/a"]), len(f.Xattrs["/z"]), f.XattrsLeftOut)
	}
}

func TestAccount(t *testing.T) {
	f := Facts{
		Passwd: "root:x:0:0::/root:/bin/bash\r\n# a comment\n\napp:x:1000:1001::/home/app:/bin/sh\ntwin:x:1000:1001::/twin:/bin/zsh\nodd:x:-1:0:::",
		Group:  "app:x:1001:\nstaff:x:50:other,app\n",
	}
	for _, c := range []struct {
		facts      Facts
		spec, want string
	}{
		{f, "", "{root 0 0 [] /root /bin/bash}"},
		{f, "app", "{app 1000 1001 [50] /home/app /bin/sh}"},
		{f, "1000", "{app 1000 1001 [50] /home/app /bin/sh}"},
		{f, "twin", "{twin 1000 1001 [] /twin /bin/zsh}"},
		{f, "app:staff", "{app 1000 50 [] /home/app /bin/sh}"},
		{f, "77", "{ 77 0 [] / }"},
		{f, "77:88", "{ 77 88 [] / }"},
		{Facts{}, "", "{root 0 0 [] /root }"},
		{Facts{}, "root:root", "{root 0 0 [] /root }"},
	} {
		if got, err := c.facts.Account(c.spec); err != nil || fmt.Sprint(got) != c.want {
			t.Errorf("%q: got %v, %v; want %s", c.spec, got, err, c.want)
		}
	}
	for _, spec := range []string{"nobody", "app:none", "-1", "99999999999", "odd"} {
		if got, err := f.Account(spec); sandbox.CodeOf(err) != sandbox.Invalid {
			t.Errorf("%q: got %v, %v", spec, got, err)
		}
	}
}
