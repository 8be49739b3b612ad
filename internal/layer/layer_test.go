package layer_test

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/host"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

const about = ".paddock/layer.json"

// variety makes what any user can, in the current directory.
const variety = `mkdir -p dir/empty; echo text >dir/file; ln dir/file twin; ln -s /absent link; mkfifo pipe; : >nothing; seq 100000 >large
	long=$(printf 'n%.0s' {1..200}); mkdir $long; echo long >$long/$long; ln $long/$long short; ln -s $long/$long far; echo odd >$'\xff\n= x'
	echo start >holes; echo middle | dd of=holes bs=1M seek=20 status=none; truncate -s 50M holes hole
	touch -d 1960-01-01 old; touch -d 2200-01-01 future; touch -hd 2001-01-01 link; chmod 4751 large; chmod 2750 dir; chmod 666 pipe`

// describe prints all that a layer keeps about some trees.
func describe(dirs string) string {
	return `export LC_ALL=C; find ` + dirs + ` -mindepth 1 \( -type d -printf '%p %U:%G %m %T@\n' -o -printf '%p %y %U:%G %m %T@ %n %s %l\n' \) | sort
		find ` + dirs + ` -type f -exec cksum {} + | sort`
}

// hostTree stands for the host's /usr.
func hostTree(t *testing.T) string {
	dir := testenv.Dir(t)
	onHost(t, dir, `chmod 755 .; mkdir -p deep/er/est untouched deleted/below remade moved becomes-file mixed
		for f in deep/er/est/edited deep/er/est/beside untouched/file deleted/below/file remade/old moved/file becomes-file/file becomes-dir mixed/gone mixed/stays chmod linked; do echo $f >$f; done`)
	return dir
}

func onHost(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "bash"), "-ec", "umask 022; "+script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

const changes = `cd /opt/host; echo more >>deep/er/est/edited; rm -r deleted remade becomes-* mixed/gone; mkdir remade becomes-dir; echo new >remade/new
	echo file >becomes-file; mv moved arrived; chmod 600 chmod; ln linked /root/linked; echo new >mixed/new; chown 7:3000000 mixed/new
	echo 'added:x:5:5::/:/bin/sh' >>/etc/passwd; rm /etc/profile /etc/services; rmdir /mnt; touch /var/tmp/file; mkdir -m 0 /closed; echo secret >/closed/file; chmod 0 /closed/file`

const everything = "/tmp /var /opt /root /closed /etc/passwd"

func TestOnlyChangesAreExported(t *testing.T) {
	t.Parallel()
	b := start(t, gvisor(t), showing(hostTree(t)))
	equal(t, "an untouched root", members(t, b.export()), about)
	b.as("root", `cat /etc/passwd /opt/host/*/file >/dev/null; for f in /workspace/f /home/user/f /dev/shm/f /etc/hosts /etc/hostname /.paddock/f; do echo >>$f; done`)
	equal(t, "after changes to other things", members(t, b.export()), about)
	b.as("root", "echo >>/opt/host/deep/er/est/edited")
	equal(t, "after one edit", strings.ReplaceAll(members(t, b.export()), " .paddock/kept", ""),
		about+" opt/ opt/host/ opt/host/deep/ opt/host/deep/er/ opt/host/deep/er/est/ opt/host/deep/er/est/edited")
	equal(t, "whether a directory with no deletion is listed", strings.Contains(members(t, b.export()), "est/ .paddock/kept"), false)
}

func TestARootSurvivesTwoRounds(t *testing.T) {
	t.Parallel()
	beneath := showing(hostTree(t))
	b := start(t, gvisor(t), beneath)
	b.sh("cd /tmp; " + variety)
	b.as("root", changes)
	look := describe(everything) + "; cat /etc/passwd; ls -A / /etc"
	want := b.as("root", look)
	for range 2 {
		layer := b.export()
		equal(t, "whether holes take room", len(layer) > 1<<20, false)
		b = start(t, gvisor(t), beneath).with(layer, 0)
		sameLines(t, b.as("root", look), want)
		equal(t, "its name", b.sh("cat /etc/hostname"), b.sh("uname -n"))
	}
}

func TestWhatTheHostAddsStays(t *testing.T) {
	t.Parallel()
	dir := hostTree(t)
	b := start(t, gvisor(t), showing(dir))
	b.as("root", changes)
	layer := b.export()
	onHost(t, dir, "echo >mixed/later; echo >deleted/below/later; rm mixed/stays")
	b = start(t, gvisor(t), showing(dir)).with(layer, 0)
	equal(t, "the files", b.sh("cd /opt/host; echo mixed/* deleted/*/*"), "mixed/later mixed/new deleted/below/later")
}

func TestARestoredAgentExports(t *testing.T) {
	t.Parallel()
	beneath, image := showing(hostTree(t)), testenv.Dir(t)+"/image"
	b := start(t, gvisor(t), beneath)
	b.as("root", changes)
	before := b.export()
	freezer := b.instance.(driver.Freezer)
	must(t, b.Suspend(b.ctx))
	thaw, err := freezer.Freeze(b.ctx)
	must(t, err)
	err = freezer.SaveMemory(b.ctx, image)
	thaw()
	must(t, err)
	b = start(t, gvisor(t), beneath, func(s *driver.Spec) { s.Memory = image })
	equal(t, "the members", members(t, b.export()), members(t, before))
	b.as("root", "echo >>/etc/group; rm /opt/host/untouched/file")
	look := describe(everything) + "; cat /etc/group"
	sameLines(t, start(t, gvisor(t), beneath).with(b.export(), 0).as("root", look), b.as("root", look))
}

func TestScratchPassesBetweenBoundaries(t *testing.T) {
	t.Parallel()
	b := start(t, crun(t))
	equal(t, "an untouched container", members(t, b.export()), about)
	b.sh("cd /tmp; " + variety + "; cd /var/tmp; mkdir -p closed/inner; echo secret >closed/inner/file; ln closed/inner/file twin")
	want := b.sh(describe("/tmp /var/tmp"))
	const modes = "cd /var/tmp; stat -c %a closed; chmod 755 closed; stat -c %a closed/inner closed/inner/file; chmod 755 closed/inner; chmod 644 closed/inner/file"
	for _, next := range []driver.Driver{crun(t), gvisor(t), crun(t)} {
		b.sh("cd /var/tmp; chmod 0 closed/inner/file; chmod 500 closed/inner; chmod 0 closed")
		layer := b.export()
		equal(t, "the modes after an export", b.sh(modes), "0\n500\n0")
		b = start(t, next).with(layer, 0)
		equal(t, "the modes after an import", b.sh(modes), "0\n500\n0")
		sameLines(t, b.sh(describe("/tmp /var/tmp")), want)
	}
}

func TestWhatHasNoPlaceIsCounted(t *testing.T) {
	t.Parallel()
	beneath := showing(hostTree(t))
	b := start(t, gvisor(t), beneath)
	b.as("root", `echo text >/opt/file; ln /opt/file /tmp/one; ln /opt/file /var/tmp/two; mkdir /srv /tmp/mount; echo >/tmp/mount/file; rm /etc/profile /opt/host/mixed/gone`)
	layer, mounted := b.export(), testenv.Dir(t)
	onHost(t, mounted, "chmod 777 .; echo >theirs")
	mount := func(s *driver.Spec) { s.Root.Mounts = []sandbox.Mount{{Source: mounted, Target: "/tmp/mount"}} }
	b = start(t, crun(t), beneath, mount).with(layer, 5) // a link, a directory, a file under the mount, and two deletions
	equal(t, "what a container has", b.sh("cat /tmp/one /var/tmp/two; ls /tmp/mount"), "text\ntext\ntheirs")
	equal(t, "what it exports", members(t, b.export()), about+" tmp/one var/tmp/two")
	b = start(t, gvisor(t), beneath, mount).with(layer, 1)
	equal(t, "whether gVisor exports a mount", strings.Contains(members(t, b.export()), "mount"), false)

	name := "/tmp/paddock-test-layer-" + b.sh("uname -n")
	b = start(t, crun(t))
	b.sh("echo >" + name)
	b = start(t, host.Driver{Agent: testenv.Program(t, "paddock-agent")}).with(b.export(), 1)
	equal(t, "what the host boundary exports", members(t, b.export()), about)
	if os.Remove(name) == nil {
		t.Error("the host boundary imported a file")
	}
}

func TestTarReadsALayer(t *testing.T) {
	t.Parallel()
	b, dir := start(t, crun(t)), testenv.Dir(t)
	b.sh("cd /tmp; " + variety + "; touch -d @-1.25 nothing")
	must(t, os.WriteFile(dir+"/layer", b.export(), 0o600))
	look := strings.ReplaceAll(describe("tmp"), "%U:%G", "")
	sameLines(t, onHost(t, dir, testenv.Tool(t, "tar")+" --warning=no-timestamp -xpf layer; "+look), b.sh("cd /; "+look))
}

// Every release must open what any earlier one stored, so this file is never made again.
func TestTheFirstFormatOpens(t *testing.T) {
	t.Parallel()
	layer, err := os.ReadFile("testdata/version1.tar")
	must(t, err)
	b := start(t, gvisor(t)).with(layer, 0)
	sameLines(t, b.sh(`cd /opt; stat -c '%n %F %u:%g %a %h %.9Y' *; cat twin; readlink link; stat -c %s holes; tail -c 4 holes; echo /etc/prof*e`), `file regular file 7:3000000 4755 2 1000000000.500000000
holes regular file 0:0 644 1 1000000000.500000000
link symbolic link 0:0 777 1 1000000000.500000000
pipe fifo 0:0 644 1 1000000000.500000000
twin regular file 7:3000000 4755 2 1000000000.500000000
text
file
1048580
end
/etc/prof*e`)
}

func TestAVastHoleCostsNothing(t *testing.T) {
	t.Parallel()
	b := start(t, crun(t))
	b.sh("echo end | dd of=/tmp/vast bs=1G seek=1000 status=none")
	for _, next := range []driver.Driver{crun(t), gvisor(t)} {
		b = start(t, next).with(b.export(), 0)
		equal(t, "the file", b.sh("stat -c %s /tmp/vast; tail -c 4 /tmp/vast"), "1073741824004\nend")
	}
}

func TestFilesMayChangeDuringAnExport(t *testing.T) {
	t.Parallel()
	for _, d := range []driver.Driver{gvisor(t), crun(t)} {
		b := start(t, d)
		b.sh(`cd /tmp; echo still >still; for i in 1 2; do while :; do
			mkdir -p a/b; seq 50000 >a/b/f; ln a/b/f l; : >l; mv a c; mkfifo a; rm a l; ln -s /usr a; rm -r a c; done >/dev/null 2>&1 & set +e; done`)
		var layer []byte
		for range 100 {
			layer = b.export()
			equal(t, "whether a link was followed", strings.Contains(members(t, layer), "tmp/a/bin"), false)
		}
		must(t, b.KillAll(b.ctx, sandbox.Killed))
		equal(t, "a file that did not change", start(t, d).with(layer, 0).sh("cat /tmp/still"), "still")
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	b := start(t, crun(t))
	b.sh("seq 100000 >/tmp/file")
	layer := b.export()
	equal(t, "one byte over the limit", sandbox.CodeOf(b.ExportLayer(b.ctx, io.Discard, int64(len(layer))-1)), sandbox.Exhausted)
	must(t, b.ExportLayer(b.ctx, io.Discard, int64(len(layer))))
	for what, c := range map[string]struct {
		layer []byte
		want  sandbox.Code
	}{
		"nothing":          {nil, sandbox.Invalid},
		"half a file":      {layer[:len(layer)/2], sandbox.Invalid},
		"no end":           {layer[:len(layer)-1024], sandbox.Invalid},
		"no version":       {layer[1024:], sandbox.Invalid},
		"a damaged header": {bytes.Replace(layer, []byte("tmp/file"), []byte("tmp/fill"), 1), sandbox.Invalid},
		"a later version":  {bytes.Replace(layer, []byte(`"version":1`), []byte(`"version":2`), 1), sandbox.Unsupported},
	} {
		_, err := b.ImportLayer(b.ctx, bytes.NewReader(c.layer))
		equal(t, what, sandbox.CodeOf(err), c.want)
	}
	b.sh("cd /tmp; mkdir -p $(printf 'd/%.0s' {1..511})")
	start(t, crun(t)).with(b.export(), 0)
	b.sh("cd /tmp; mkdir -p $(printf 'd/%.0s' {1..512})")
	equal(t, "too deep", sandbox.CodeOf(b.ExportLayer(b.ctx, io.Discard, 1<<30)), sandbox.Exhausted)
}
