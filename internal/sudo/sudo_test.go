package sudo

import (
	"bytes"
	"debug/elf"
	"io"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/trust"
)

func TestParse(t *testing.T) {
	id := []string{"id", "-u"}
	for line, want := range map[string]options{
		"id -u":                        {command: id},
		"-nHEuroot -g adm id -u":       {user: "root", group: "adm", setHome: true, keepAll: true, command: id},
		"--user=a --group b -- id -u":  {user: "a", group: "b", command: id},
		"A=1 -b B=x=y id -u":           {set: []string{"A=1", "B=x=y"}, background: true, command: id},
		"--preserve-env=A,B --login":   {keep: []string{"A", "B"}, login: true},
		"--preserve-env --stdin id -u": {keepAll: true, command: id},
		"-- -s":                        {command: []string{"-s"}},
		"/opt/a=b":                     {command: []string{"/opt/a=b"}},
		"--non-interactive --list":     {list: true},
		"--validate --reset-timestamp": {validate: true, forget: true},
	} {
		if got, err := parse(strings.Fields(line)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", line, got, err)
		}
	}
	for line, want := range map[string]string{
		"": "name a command", "A=1 --": "name a command", "-nA id": "-A is not", "-é id": "-é is not", "--chroot=/ id": "--chroot is not", "-h host id": "-h is not",
		"-u": "-u needs", "--group= id": "-g needs", "--login=x": "--login takes no", "-is": "only one", "-iE": "--preserve-env=", "-v id": "no command",
	} {
		if _, err := parse(strings.Fields(line)); err == nil || !strings.Contains(strings.Split(err.Error(), "\n")[0], want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestTarget(t *testing.T) {
	all := accounts{split("root:x:0:0::/root:/bin/bash\nbroken\nbad:x:5:x:::\nme:x:7:8:::\n", 7), split("staff:x:50:you,me\nother:x:51:meet\n", 4)}
	me := account{name: "me", home: "/", shell: "/bin/sh", uid: 7, gid: 8, groups: []int{8, 50}}
	if got, err := all.target(options{user: "#7"}, account{}); err != nil || !reflect.DeepEqual(got, me) {
		t.Errorf("got %+v, %v", got, err)
	}
	// To the kernel, the first two mean no change.
	for _, o := range []options{{user: "#-1"}, {user: "#4294967295"}, {user: "bad"}, {user: "7"}, {group: "#-1"}, {group: "absent"}} {
		if got, err := all.target(o, me); err == nil {
			t.Errorf("%+v: got %+v", o, got)
		}
	}
}

func TestTrustRootsSurvive(t *testing.T) {
	for name, value := range trust.Env(trust.Inside) {
		if !survives(name, value) || survives(name, "/elsewhere") {
			t.Errorf("%s=%s is not told by its value", name, value)
		}
	}
}

func TestWordsReachAShellWhole(t *testing.T) {
	words := []string{"", "a  b", "line\nbreak", `'"\`, "`id`;*{a,b}~#", "é\xff", "$(id)"}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", forShell(append([]string{"printf", "%s|"}, words...))).Output()
	if want := strings.Join(words, "|") + "|"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}

func TestStubNamesItsInterpreter(t *testing.T) {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	f, err := elf.NewFile(bytes.NewReader(stub(self[:headerSize], "/some/agent")))
	if err != nil {
		t.Fatal(err)
	}
	if name, _ := io.ReadAll(f.Progs[0].Open()); f.Progs[0].Type != elf.PT_INTERP || string(name) != "/some/agent\x00" {
		t.Errorf("got %+v, naming %q", f.Progs[0], name)
	}
}
