package microvm

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/kernel"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// tooSoon is less than any emulated boot takes, so that every guest seems to hang.
const tooSoon = 100 * time.Millisecond

func TestAHangAtBootFailsTheCreate(t *testing.T) {
	d := newDriver(t)
	d.BootPatience = tooSoon
	r := newRig(t, d)
	const unbaked = minMemory + 24<<10 // no other test has this size
	ids := make(chan string, 1)
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(time.Millisecond) {
			if all, _ := os.ReadDir(filepath.Join(r.data, "sandboxes")); len(all) > 0 {
				ids <- all[0].Name()
				return
			}
		}
	}()
	_, err := r.create(client.CreateRequest{Limits: client.Limits{MemoryBytes: unbaked}})
	if err == nil || !strings.Contains(err.Error(), "was not ready after 100ms") {
		t.Fatalf("got %v", err)
	}
	id := <-ids
	checkNothingLeft(t, r.data, id, id+"-bake")
}

// apart returns a driver with a cache of its own, since a verdict would mislead others. It has the shared one's kernel and QEMU.
func apart(t *testing.T) *Driver {
	d := newDriver(t)
	shared := d.cache()
	d.Cache = testenv.Dir(t)
	must(t, os.Mkdir(d.cache().path(), 0o700))
	for _, kind := range []string{kernels, qemus} {
		must(t, os.MkdirAll(shared.path(kind), 0o700), os.Symlink(shared.path(kind), d.cache().path(kind)))
	}
	return d
}

func TestATrialsVerdictIsKeptForOneBootHypervisorAndKernel(t *testing.T) {
	first := apart(t)
	kept := first.cache().path("kvm.json")
	judge := func(patience time.Duration) verdict {
		t.Helper()
		d := &Driver{Host: first.Host, Cache: first.Cache, Kernel: first.Kernel, BootPatience: patience} // as the next daemon has
		must(t, d.judge(t.Context(), true))
		checkNothingLeft(t, first.Cache, fmt.Sprint("trial", os.Getpid()))
		if fstree.Exists(d.cache().path("trial")) {
			t.Error("the trial's directory is left")
		}
		return *d.trial.Load()
	}
	failed := judge(tooSoon)
	if !strings.Contains(failed.Why, "not ready after 100ms") || !strings.Contains(failed.Why, kept) {
		t.Fatalf("a guest that does not boot gave %+v", failed)
	} else if again := judge(bootPatience); again != failed {
		t.Errorf("it was tried again, and gave %+v", again)
	}

	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	with, qemuErr := first.hypervisor(t.Context())
	kernelDir, kernelErr := first.kernelDir(t.Context(), driver.Spec{})
	must(t, err, qemuErr, kernelErr)
	for _, part := range []string{strings.TrimSpace(string(boot)), filepath.Base(with.dir), filepath.Base(kernelDir)} {
		must(t, fstree.WriteJSON(kept, verdict{Of: strings.Replace(failed.Of, part, "another", 1)}))
		if got := judge(tooSoon); got != failed {
			t.Errorf("that KVM worked with other than %s gave %+v", part, got)
		}
	}

	must(t, os.WriteFile(kept, []byte("{"), 0o600))
	if got := judge(bootPatience); got != (verdict{Of: failed.Of}) {
		t.Errorf("a guest that boots gave %+v", got)
	} else if got := judge(tooSoon); got.Why != "" {
		t.Errorf("it was tried again, and gave %+v", got)
	}
}

func TestAFailedBootEndsWithItsConsole(t *testing.T) {
	d := apart(t)
	sound, err := d.kernelDir(t.Context(), driver.Spec{})
	must(t, err)
	k, err := kernel.Open(sound)
	must(t, err)
	broken := testenv.Dir(t)
	entries, err := os.ReadDir(sound)
	must(t, err)
	for _, e := range entries {
		if from, to := filepath.Join(sound, e.Name()), filepath.Join(broken, e.Name()); from == k.Image {
			must(t, writeFile(to, func(f *os.File) error { return f.Truncate(8192) }))
		} else {
			must(t, os.Symlink(from, to))
		}
	}
	d.BootPatience = bootPatience
	why, err := d.tryBoot(t.Context(), d.cache().path("trial"), broken, true)
	if err != nil || !strings.Contains(why, "QEMU ended") || !strings.Contains(why, "kernel") {
		t.Errorf("got %q, %v", why, err)
	}
	checkNothingLeft(t, d.Cache, fmt.Sprint("trial", os.Getpid()))
}
