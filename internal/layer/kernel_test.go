package layer_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/jailed"
	"github.com/paddock-sandbox/paddock/internal/driver/leader"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// bootKernel makes a root as a microVM's init does, but that the host's system is mounted on it.
const bootKernel = `mount --make-rprivate /; mount -t tmpfs own own; mkdir -m 755 own/upper own/work own/root
	mount -t overlay -o "lowerdir=$LOWER,upperdir=own/upper,workdir=own/work,xino=off,redirect_dir=on,metacopy=off,index=off" root own/root
	cd own/root; [ -z "$GENERATE" ] || cp -a ../../entries/. .
	for name in $SYSTEM; do mount -o bind,ro $name .$name; done
	mkdir -p var/modules/release; mount -t tmpfs modules var/modules/release; mount -t proc proc proc
	mount -t tmpfs dev dev; mknod -m 666 dev/null c 1 3
	mount -t tmpfs -o mode=755 own .paddock; mkdir .paddock/upper .paddock/bin; mount -o bind,ro ../upper .paddock/upper; cp "$AGENT" .paddock/agent
	ln -s ../agent .paddock/bin/sudo
	exec chroot . /.paddock/agent serve 0`

// disk holds hostTree at /opt/host, with a file that has two names and a directory to nest.
func disk(t *testing.T) string {
	dir := testenv.Dir(t)
	onHost(t, dir, "chmod 755 .; mkdir opt; cp -a "+hostTree(t)+` opt/host; cd opt/host
		mkdir -p moved/sub/deep remade/sub left/sub right/sub; ln moved/file moved/sub/twin; ln -s file moved/link
		for f in moved/sub/deep/file moved/gone remade/sub/old left/sub/left right/sub/right; do echo $f >$f; done`)
	return dir
}

// startKernel runs the agent as the real root, on Linux's overlay over a disk.
func startKernel(t *testing.T, disk string, image bool) *box {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root's overlay can rename a directory")
	}
	testenv.Need(t, exec.CommandContext(t.Context(), testenv.Tool(t, "unshare"), "-m", "true").Run())
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	dir := testenv.Dir(t)
	root, err := template.Base(sandbox.Request{Name: "box"}, template.FindPrivate(dir))
	must(t, err, os.Mkdir(dir+"/own", 0o755))
	for _, e := range root.Entries {
		switch name := dir + "/entries" + e.Path; e.Mode.Type() {
		case fs.ModeDir:
			must(t, jailed.MkdirExact(name, e.Mode))
		case fs.ModeSymlink:
			must(t, os.Symlink(e.Content, name))
		default:
			must(t, os.WriteFile(name, []byte(e.Content), e.Mode))
		}
	}
	var system []string
	for _, m := range root.System {
		system = append(system, m.Target)
	}
	lower, generate := disk, "yes"
	if image {
		root.Image, lower, generate = new(template.Image), "entries:"+disk, ""
	}
	setup := jailed.Setup(root)
	setup.Layer, setup.Remove = jailed.KernelLayer(root, template.OwnDir+"/upper", "/usr"), nil

	files, err := leader.OpenFiles(dir)
	must(t, err)
	defer files.Close()
	cmd := exec.CommandContext(context.WithoutCancel(ctx), testenv.Tool(t, "bash"), "-ec", bootKernel)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = dir, files.Doorbell, files.Log, files.Log
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "LOWER=" + lower, "GENERATE=" + generate,
		"SYSTEM=" + strings.Join(system, " "), "AGENT=" + testenv.Program(t, "paddock-agent")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS}
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // it may have ended
	must(t, leader.Handle{}.SaveStarted(dir, cmd.Process.Pid))
	instance, err := leader.Find(dir)
	must(t, err)
	t.Cleanup(instance.Close)
	return greet(ctx, t, instance, setup)
}

// kernelChanges leave each kind of mark: whiteouts, opaque directories, and redirects both within a directory and across.
const kernelChanges = `cd /opt/host; echo more >>deep/er/est/edited; rm -r deleted remade becomes-* mixed/gone; mkdir -p remade/sub becomes-dir
	echo new >remade/new; echo file >becomes-file; chmod 600 chmod; ln linked /root/linked; echo new >mixed/new; chown 7:3000000 mixed/new
	mv moved arrived; rm arrived/gone; echo new >arrived/sub/new; mkdir /root/nest; mv arrived/sub/deep /root/nest; mv /root/nest /root/nested
	mv left swap; mv right left; mv swap right
	echo 'added:x:5:5::/:/bin/sh' >>/etc/passwd; rm /etc/profile; rmdir /mnt; touch /var/tmp/file; mkdir -m 0 /closed; echo secret >/closed/file`

func TestLinuxsOverlaySurvivesTwoRounds(t *testing.T) {
	for _, image := range []bool{false, true} {
		t.Run(fmt.Sprint("image=", image), func(t *testing.T) {
			t.Parallel()
			beneath := disk(t)
			b := startKernel(t, beneath, image)
			b.sh("cd /tmp; " + variety)
			b.as("root", kernelChanges)
			equal(t, "what a renamed directory has in the upper one", b.as("root", "ls /.paddock/upper/opt/host/left"), "")
			look := describe("/tmp /var/tmp /opt /root /closed") + "; cat /etc/passwd; ls -A / /etc"
			want := b.as("root", look)
			for range 2 {
				layer := b.export()
				equal(t, "whether an untouched file is exported", strings.Contains(members(t, layer), "untouched"), false)
				b = startKernel(t, beneath, image).with(layer, 0)
				sameLines(t, b.as("root", look), want)
			}
		})
	}
}

func TestLinuxsOverlayExportsOnlyChanges(t *testing.T) {
	t.Parallel()
	b := startKernel(t, disk(t), false)
	equal(t, "an untouched root", members(t, b.export()), about)
	b.as("root", `cat /opt/host/*/file >/dev/null; echo >>/etc/hosts; echo >/.paddock/f; echo >/var/modules/release/f; mount -n --bind /.paddock/f /etc/group`)
	equal(t, "after changes to other things", members(t, b.export()), about)
	b.as("root", "echo >>/opt/host/deep/er/est/edited; rm /opt/host/mixed/gone")
	equal(t, "after an edit and a deletion", members(t, b.export()),
		about+" opt/ opt/host/ opt/host/deep/ opt/host/deep/er/ opt/host/deep/er/est/ opt/host/deep/er/est/edited opt/host/mixed/ .paddock/deleted")
}

func TestALayerPassesBetweenOverlays(t *testing.T) {
	t.Parallel()
	beneath := disk(t)
	b := startKernel(t, beneath, false)
	b.as("root", kernelChanges)
	look := describe("/opt/host /root /closed") + "; cat /etc/passwd; ls -A /opt; echo /etc/prof*e /mn*t"
	look = strings.ReplaceAll(look, "%U:%G", "") // gVisor shows the host's files as nobody's
	want := b.as("root", look)
	b = start(t, gvisor(t), showing(beneath+"/opt/host")).with(b.export(), 0)
	sameLines(t, b.as("root", look), want)
	sameLines(t, startKernel(t, beneath, false).with(b.export(), 0).as("root", look), want)
}
