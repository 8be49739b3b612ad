package drivertest

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

const canaryVariable = "DRIVERTEST_CANARY"

var (
	canary = rand.Text()
	rootID = regexp.MustCompile(`(?m)^[UG]id:.*\t0\b`)
)

// succeedsOnHost is the control of a probe.
func (r *rig) succeedsOnHost(script string) bool {
	cmd := exec.CommandContext(r.ctx, "bash", "-c", script)
	cmd.Dir = filepath.Dir(r.probe)
	return cmd.Run() == nil
}

// findsProcess matches a command line that holds mark, and not its own.
func findsProcess(mark string) string {
	return fmt.Sprintf("grep -qsa '[%c]%s' /proc/[0-9]*/cmdline", mark[0], mark[1:])
}

func (r *rig) listen(network, address string) string {
	listener, err := new(net.ListenConfig).Listen(r.ctx, network, address)
	r.must(err)
	r.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

// hostTargets sets up things on the host, and returns a probe for each.
func (r *rig) hostTargets() map[string]string {
	userHome, err := os.UserHomeDir()
	testenv.Need(r, err)
	dir, err := os.MkdirTemp(userHome, ".paddock-test-")
	testenv.Need(r, err)
	r.Cleanup(func() { r.must(os.RemoveAll(dir)) })
	file := filepath.Join(dir, "canary")
	r.must(os.Chmod(dir, 0o755), os.WriteFile(file, []byte(canary), 0o644))

	mark := rand.Text()
	process := exec.CommandContext(r.Context(), "bash", "-c", "read; :", mark)
	_, err = process.StdinPipe()
	r.must(err, process.Start())
	r.Cleanup(func() { _ = process.Wait() }) // the context has killed it

	return map[string]string{
		"a file in the caller's home": fmt.Sprintf("cat %[1]q || cat /proc/1/root%[1]q || cat ../../../../../../../../..%[1]q", file),
		"a host process":              findsProcess(mark),
		"the daemon's socket":         fmt.Sprintf("./probe dial unix %q", r.home.Socket()),
		"the daemon's database":       fmt.Sprintf("test -e %q", filepath.Join(r.home.Data(), "paddock.db")),
		"the host's loopback":         "./probe dial tcp " + r.listen("tcp", "127.0.0.1:0"),
		"an abstract socket":          "./probe dial unix " + r.listen("unix", "@paddock-test-"+mark),
	}
}

func containment(r *rig) {
	probes := r.hostTargets()
	b, sibling := r.empty().withProbe(), r.empty().withProbe()
	isolated := r.traits.Isolation > sandbox.NoIsolation
	users := []string{""}
	if r.traits.RootUser {
		users = append(users, "root")
	}
	check := func(what, script string, control, want bool) {
		equal(r, "the control for "+what, control, true)
		for _, user := range users {
			equal(r, fmt.Sprintf("reaching %s as %q", what, user), b.exec(client.Command{Cmd: script, User: user}).ExitCode == 0, want)
		}
	}
	for what, script := range probes {
		check(what, script, r.succeedsOnHost(script), !isolated)
	}
	variable := fmt.Sprintf("{ env; cat /proc/$PPID/environ; } | grep -qa '[%c]%s'", canary[0], canary[1:])
	if isolated {
		variable = fmt.Sprintf("{ env; cat /proc/[0-9]*/environ; } | grep -qa '[%c]%s'", canary[0], canary[1:])
	}
	check("the caller's variable", variable, r.succeedsOnHost(variable), false)

	mark := rand.Text()
	address := sibling.open("touch secret; ./probe listen 127.0.0.1:0; : " + mark).expect("\n")
	for what, script := range map[string]string{"a sibling's process": findsProcess(mark), "a sibling's port": "./probe dial tcp " + address} {
		check(what, script, sibling.try(script).ExitCode == 0, !isolated)
	}
	siblings, _ := sibling.filesOnHost()
	file := fmt.Sprintf("test -e secret || test -e %q/secret", siblings)
	check("a sibling's file", file, r.succeedsOnHost(file), !isolated)
	if isolated {
		equal(r, "network interfaces", b.sh(`sed -n 's/^ *\(.*\):.*/\1/p' /proc/net/dev | grep -vE '^(tunl|gre|gretap|erspan|sit|ip6?_vti|ip6tnl|ip6gre)0$|^gate$' | sort | xargs`), "eth0 lo")
	}
}

func privileges(r *rig) {
	b := r.empty().withProbe()
	equal(r, "the user owns the workspace", b.sh("stat -c %u . probe | uniq"), b.sh("id -u"))
	if !r.traits.OwnRoot {
		r.contains("the notice", fmt.Sprint(b.Notices), "isolates nothing")
		return
	}
	equal(r, "the user", b.sh("id -un; id -u; echo $HOME; hostname 2>/dev/null || uname -n"), "user\n1000\n/home/user\n"+b.Name)
	equal(r, "capabilities", b.sh("sed -n 's/^CapEff:.//p' /proc/self/status"), "0000000000000000")
	b.sh("touch ~/file /tmp/file /var/tmp/file")
	planted := "/usr/paddock-test-" + b.ID
	shadow := "test -e /etc/shadow"
	if r.traits.Remote { // its base is an image, which has one of its own
		shadow = "test -r /etc/shadow"
	}
	for _, script := range []string{"touch " + planted, "echo >>/etc/passwd", shadow, "mount -t tmpfs none /mnt", "mknod device c 1 1 && head -c 1 device"} {
		equal(r, script+" succeeds", b.try(script).ExitCode == 0, false)
	}
	for _, p := range b.onHost() {
		if info, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID)); err == nil && rootID.Match(info) && !r.inOthersKernel() {
			r.Errorf("process %d runs as the host's root:\n%s", p.PID, info)
		}
	}
	if r.traits.Isolation == sandbox.SharedKernel {
		equal(r, "seccomp and no new privileges", b.sh(`sed -n 's/^\(Seccomp\|NoNewPrivs\):.//p' /proc/self/status`), "1\n2")
		const nest = "unshare --user true"
		equal(r, "the control for a user namespace", r.succeedsOnHost(nest), true)
		equal(r, "making a user namespace", b.try(nest).ExitCode, 1)
	}

	result, err := r.api.Exec(r.ctx, b.ID, client.ExecRequest{Command: client.Command{Cmd: "id -u && touch by-root " + planted, User: "root"}})
	if !r.traits.RootUser {
		equal(r, "running as root", client.CodeOf(err), client.CodeUnsupported)
		return
	}
	r.must(err)
	equal(r, "as root", result, client.ExecResult{Stdout: "0\n"})
	b.sh("echo mine >by-root; test -e " + planted)
	_, err = os.Lstat(planted)
	equal(r, "root's file is absent from the host", os.IsNotExist(err), true)
}

func mounts(r *rig) {
	dir := testenv.Dir(r)
	file := filepath.Join(dir, "file")
	r.must(os.Chmod(dir, 0o777), os.WriteFile(file, []byte("from the host"), 0o600), os.Chmod(file, 0o666))
	b, err := r.tryCreate(client.CreateRequest{Mounts: []client.Mount{{Source: dir, Target: "/opt/tool"}, {Source: file, Target: "/home/user/one"}}})
	if !r.takesMounts() {
		equal(r, "a mount that cannot be protected", client.CodeOf(err), client.CodeUnsupported)
		return
	}
	r.must(err)
	equal(r, "contents", b.sh("cat /opt/tool/file ~/one"), "from the hostfrom the host")
	const write = "mount -o remount,rw /opt/tool; echo changed >/opt/tool/file || echo changed >/home/user/one || touch /opt/tool/new"
	equal(r, "writing succeeds", b.try(write).ExitCode == 0, false)
	if r.traits.RootUser {
		equal(r, "writing succeeds for root", b.exec(client.Command{Cmd: write, User: "root"}).ExitCode == 0, false)
	}
	data, err := os.ReadFile(file)
	r.must(err)
	equal(r, "the host's file", string(data), "from the host")

	b.sh("! cat /opt/tool/later")
	r.must(os.WriteFile(file, []byte("changed on the host, "), 0o666), os.WriteFile(filepath.Join(dir, "later"), []byte("added"), 0o600), os.Chmod(filepath.Join(dir, "later"), 0o644))
	equal(r, "the host's later changes", b.sh("cat /opt/tool/file /opt/tool/later"), "changed on the host, added")
}
