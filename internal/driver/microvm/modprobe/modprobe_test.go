package modprobe

import (
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
)

var indexes = map[string]string{
	"modules.dep": `kernel/base.ko:
kernel/mid-dle.ko: kernel/base.ko
kernel/top.ko: kernel/mid-dle.ko kernel/base.ko
kernel/fast.ko:
kernel/slow.ko:
kernel/soft.ko:
kernel/plugin.ko: kernel/soft.ko
`,
	"modules.alias": `alias fs-top top
alias net-pf-16-proto-1[0-2] base
alias devname:* base
alias platform:Two words base
alias crypto-sum fast
alias crypto-sum slow
`,
	"modules.softdep":       "softdep soft ignored pre: crypto-sum absent ext4\nsoftdep soft post: plugin\n",
	"modules.builtin":       "kernel/fs/ext4/ext4.ko\nkernel/built-in.ko\n",
	"modules.builtin.alias": "alias fs-ext4 ext4\n",
}

// fakeKernel stands in for the machine's own, into which no test may load anything.
type fakeKernel struct {
	has      []string
	refusals map[string]error
	calls    []string
}

func (k *fakeKernel) insert(file, params string) error {
	name := Name(file)
	if err := k.refusals[name]; err != nil {
		return err
	}
	k.has = append(k.has, name)
	k.calls = append(k.calls, strings.TrimSpace("+"+name+" "+params))
	return nil
}

func (k *fakeKernel) remove(name string) error {
	if err := k.refusals[name]; err != nil {
		return err
	}
	k.calls = append(k.calls, "-"+name)
	return nil
}

func (k *fakeKernel) loaded(name string) bool { return slices.Contains(k.has, name) }

func directory(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestCommand(t *testing.T) {
	dir := directory(t, indexes)
	type refusals = map[string]error
	for _, c := range []struct {
		args, has          string
		refusals           refusals
		status             int
		calls, out, errors string
	}{
		{args: "top", calls: "+base +mid_dle +top"},
		{args: "-q -- fs-top", has: "base", calls: "+mid_dle +top"},
		{args: "fs_top", has: "top"},
		{args: "mid-dle a=1 b=x~y", calls: `+base +mid_dle a=1 b="x y"`},
		{args: "net-pf-16-proto-12", calls: "+base"},
		{args: "devname:net/tun", calls: "+base"},
		{args: "platform:Two~words", calls: "+base"},
		{args: "net-pf-16-proto-13", status: 1, errors: "module net-pf-16-proto-13 not found in DIR"},
		{args: "-q -- absent", status: 1},
		{args: "-- -r", status: 1, errors: "module -r not found"},
		{args: "-a fast absent slow", status: 1, calls: "+fast +slow", errors: "absent not found"},
		{args: "-a ext4 fs-ext4 built_in"},
		{args: "mid_dle -nv p=1", out: "insmod DIR/kernel/base.ko\ninsmod DIR/kernel/mid-dle.ko p=1\n"},
		{args: "soft", calls: "+fast +slow +soft +plugin"},
		{args: "plugin", calls: "+fast +slow +soft +plugin"},
		{args: "soft", refusals: refusals{"fast": syscall.ENODEV, "plugin": syscall.EINVAL}, calls: "+slow +soft"},
		{args: "crypto-sum", refusals: refusals{"fast": syscall.ENODEV}, calls: "+slow"},
		{args: "fast", refusals: refusals{"fast": syscall.ENODEV}, status: 1, errors: "load fast: no such device"},
		{args: "top", refusals: refusals{"base": syscall.EPERM}, status: 1, errors: "with sudo"},
		{args: "top", refusals: refusals{"base": syscall.EEXIST, "top": syscall.EEXIST}, calls: "+mid_dle"},
		{args: "--first-time base", calls: "+base"},
		{args: "--first-time base", has: "base", status: 1, errors: "already in the kernel"},
		{args: "--first-time base", refusals: refusals{"base": syscall.EEXIST}, status: 1, errors: "already in the kernel"},
		{args: "--first-time ext4", status: 1, errors: "already in the kernel"},
		{args: "-r top fast", has: "top fast", calls: "-top -mid_dle -base -fast"},
		{args: "-rv top", has: "top", refusals: refusals{"base": syscall.EAGAIN}, calls: "-top -mid_dle", out: "rmmod top\nrmmod mid_dle\n"},
		{args: "-rn top", has: "top"},
		{args: "-r base", has: "base", refusals: refusals{"base": syscall.EAGAIN}, status: 1, errors: "in use"},
		{args: "-r base"},
		{args: "-r --first-time base", status: 1, errors: "not in the kernel"},
		{args: "-r ext4", status: 1, errors: "built in"},
		{args: "-qx base", status: 1, errors: "unknown option -x"},
		{args: "base --force", status: 1, errors: "unknown option --force"},
		{args: "-v", status: 1, errors: "name a module"},
		{args: "--help", out: usage},
	} {
		t.Run(c.args, func(t *testing.T) {
			args := strings.Fields(c.args)
			for i := range args {
				args[i] = strings.ReplaceAll(args[i], "~", " ")
			}
			k := &fakeKernel{has: strings.Fields(c.has), refusals: c.refusals}
			var stdout, stderr strings.Builder
			status := (&command{kernel: k, dir: dir, stdout: &stdout, stderr: &stderr}).run(args)
			out, errors := strings.ReplaceAll(stdout.String(), dir, "DIR"), strings.ReplaceAll(stderr.String(), dir, "DIR")
			if calls := strings.Join(k.calls, " "); status != c.status || calls != c.calls || out != c.out {
				t.Errorf("status %d, calls %q, output %q; want %d, %q, %q", status, calls, out, c.status, c.calls, c.out)
			}
			if !strings.Contains(errors, c.errors) || c.errors == "" && errors != "" {
				t.Errorf("errors %q, want %q", errors, c.errors)
			}
		})
	}
}

func TestMissingIndexIsNamed(t *testing.T) {
	var stderr strings.Builder
	c := command{kernel: &fakeKernel{}, dir: t.TempDir(), stderr: &stderr}
	if status := c.run([]string{"veth"}); status != 1 || !strings.Contains(stderr.String(), "modules.dep") {
		t.Errorf("status %d, errors %q", status, &stderr)
	}
}

func TestLoadDir(t *testing.T) {
	dir := directory(t, map[string]string{"10-d.ko": "", "02-c.ko": "", "01-b.ko": "", "00-a.ko": ""})
	k := &fakeKernel{refusals: map[string]error{"01_b": syscall.EEXIST, "02_c": syscall.ENODEV}}
	if err := loadDir(k, dir); err != nil || !slices.Equal(k.calls, []string{"+00_a", "+10_d"}) {
		t.Errorf("calls %q, error %v", k.calls, err)
	}
	k = &fakeKernel{refusals: map[string]error{"01_b": syscall.ENOEXEC}}
	if err := loadDir(k, dir); err == nil || !strings.Contains(err.Error(), "01-b.ko") || len(k.calls) != 1 {
		t.Errorf("calls %q, error %v", k.calls, err)
	}
}

func TestMatchAgreesWithPathMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(terms ...string) (s string) {
		for range random.IntN(6) {
			s += terms[random.IntN(len(terms))]
		}
		return s
	}
	for range 20000 {
		pattern, name := pick("a", "b", "*", "?", "[ab]", "[b-d]", "[!a]"), pick("a", "b", "c", "e")
		want, err := path.Match(strings.ReplaceAll(pattern, "!", "^"), name)
		if got := match(pattern, name); err != nil || got != want {
			t.Fatalf("match(%q, %q) = %v, want %v (%v)", pattern, name, got, want, err)
		}
	}
}

func FuzzIndex(f *testing.F) {
	f.Add(indexes["modules.dep"], indexes["modules.alias"], indexes["modules.softdep"], "soft")
	f.Add("a.ko: b.ko\nb.ko: a.ko c.ko", "alias [ a\nalias *[]* b\nalias ", "softdep a pre: a b post: x[]", "a")
	f.Fuzz(func(t *testing.T, dep, alias, softdep, name string) {
		x := NewIndex(fstest.MapFS{
			"modules.dep": {Data: []byte(dep)}, "modules.alias": {Data: []byte(alias)}, "modules.softdep": {Data: []byte(softdep)},
		})
		found, err := x.Lookup(name)
		if err != nil {
			t.Fatal(err)
		}
		steps, err := x.Steps(found...)
		if err != nil {
			t.Fatal(err)
		}
		required := map[string]bool{}
		for _, s := range steps {
			if _, again := required[s.Name]; again {
				t.Fatalf("%q is loaded twice", s.Name)
			}
			required[s.Name] = !s.Optional
		}
		for _, m := range found {
			if !required[m.Name] {
				t.Fatalf("%q was asked for, but the steps are %v", m.Name, steps)
			}
		}
	})
}
