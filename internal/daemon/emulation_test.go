package daemon_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

func TestEmulationNeedsTrustOrConsentAndIsLabelled(t *testing.T) {
	r := newVMRig(t)
	r.Sh("paddock run -- true; paddock run --trusted -- true; paddock choose")
	if r.started("gvisor gvisor gvisor"); r.vm.examined.Load() {
		t.Error("other boundaries paid for the trial of KVM")
	}
	r.refused(createVM, "--trusted")
	r.says(125, createVM+"--trusted --memory 128M", "raise --memory")
	if _, err := r.own.Create(t.Context(), client.CreateRequest{Boundary: "microvm", Trusted: true, Limits: client.Limits{MemoryBytes: 128 << 20}}); client.CodeOf(err) != client.CodeInvalid {
		t.Errorf("too little memory: %v", err)
	}
	r.says(0, createVM+"--trusted --name a", "this VM is emulated")
	r.started("emulated")
	r.is("a", emulatedVM)
	r.says(0, "paddock ls", "microvm (emulated)")
	r.says(0, "paddock inspect a", "no hardware isolation)")
	r.says(0, "paddock inspect a --json", `"emulated": true`)
	r.says(0, "paddock stop a; paddock start a; paddock pause a; paddock resume a", "a: this VM is emulated")
	if log := r.Sh("paddock audit a"); strings.Count(log, "emulated") != 3 {
		t.Errorf("a create, a start and a resume are recorded as:\n%s", log)
	}
	r.says(0, "paddock snapshot a --name snap; paddock template ls --json", "(emulated)")
	r.says(0, "paddock verify --boundary microvm", "IN MICROVM (EMULATED)")
	r.says(0, "paddock verify --boundary microvm --json | head -4", `"own_kernel"`, `"emulated": true`)

	r.restart(true)
	r.is("a", emulatedVM)
	r.Sh(createVM + "--name b; paddock create --name c")
	r.is("b", emulatedVM)
	r.is("c", "running own_kernel gvisor")
	r.vm.kvm.Store(true)
	r.restart(false)
	r.Sh(createVM + "--name d")
	r.is("d", realVM)
	r.is("a", emulatedVM)
	if s := r.is("b", "stopped own_kernel microvm (emulated)"); !strings.Contains(s.Reason, "--allow-emulation") {
		t.Errorf("once consent had ended: %s", s.Reason)
	}
}

func TestEmulationIsNeverPicked(t *testing.T) {
	r := newVMRig(t)
	r.gvisor.absent.Store(true)
	r.restart(true)
	r.says(125, "paddock create", "runsc is missing")
	r.says(125, "paddock create --trusted", "runsc is missing")
	r.says(125, "paddock doctor", "not tried")
	r.started("")
	r.vm.kvm.Store(true)
	r.restart(false)
	r.says(0, "paddock create --name a", "using microvm, which is stronger")
	r.is("a", realVM)
	r.says(0, "paddock doctor", "behind hardware virtualisation")
}

func TestEmulationIsSettledAgainBeforeEachInstance(t *testing.T) {
	r := newVMRig(t)
	r.vm.kvm.Store(true)
	r.Sh(`for name in stopped paused parent; do ` + createVM + `--name $name; done
		paddock stop stopped; paddock pause paused; paddock snapshot parent --name snap; paddock fork parent --name control`)
	r.started("kvm kvm kvm kvm")
	r.vm.kvm.Store(false)
	r.restart(false)
	for _, script := range []string{"start stopped", "resume paused", "exec paused -- true", "fork parent", "fork paused", "create --template snap",
		"create --template snap --trusted", "template pool snap 1", "template pool snap 1 --boundary microvm"} {
		r.refused("paddock " + script)
	}
	r.is("parent", realVM)
	if s := r.is("paused", "paused hardware microvm"); s.Kept.What != client.KeptMemory {
		t.Errorf("a refusal cost it its processes: %+v", s.Kept)
	}
	r.Sh("paddock create --template snap --trusted --boundary microvm --name vouched")
	r.is("vouched", emulatedVM)

	r.restart(true)
	r.Sh("paddock start stopped; paddock fork parent --files-only --name child; paddock create --template snap --name copy")
	r.says(0, "paddock resume paused", "it ran with hardware virtualisation, and is now emulated")
	r.started("emulated emulated emulated emulated emulated")
	for _, name := range []string{"stopped", "paused", "child", "copy"} {
		r.is(name, emulatedVM)
	}
	r.Sh("paddock fork child --name grandchild")
	if s := r.is("grandchild", emulatedVM); s.Kept.What != client.KeptMemory {
		t.Errorf("from one emulated VM to another: %+v", s.Kept)
	}
	r.vm.kvm.Store(true)
	r.Sh("paddock stop child; paddock start child")
	r.is("child", realVM)
}

func TestEmulationAndPools(t *testing.T) {
	r := newVMRig(t)
	fill := func(template string, request client.PoolRequest) {
		_, err := r.own.SetPool(t.Context(), "", template, request)
		must(t, err)
		testenv.Eventually(t, "the pool is full", func() bool {
			got, err := r.own.Template(t.Context(), "", template)
			return err == nil && got.Pool.Ready == 1
		})
	}
	fill("base", client.PoolRequest{Size: 1, Boundary: "microvm"})
	r.started("emulated")
	r.refused(createVM)
	r.vm.kvm.Store(true)
	r.Sh(createVM + "--name cold")
	if s := r.is("cold", realVM); s.Start == client.StartWarm {
		t.Error("an emulated spare passed for a real VM")
	}
	r.vm.kvm.Store(false)
	r.says(0, createVM+"--trusted --name warm", "warm start")
	r.is("warm", emulatedVM)
	r.Sh("paddock snapshot warm --name reviewed")
	fill("reviewed", client.PoolRequest{Size: 1})
}

func TestEmulationAndARepository(t *testing.T) {
	r := newVMRig(t)
	repo := testenv.NewRepo(t, map[string]string{"paddock.yaml": "version: 1\nboundary: microvm\nsetup:\n  - touch made\nenv:\n  PADDOCK_ALLOW_EMULATION: '1'\n"})
	in := "cd " + repo.Dir + "; "
	create := func() string {
		session, err := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), &sdk.CommandTransport{Command: r.Command(in + "exec paddock mcp")}, nil)
		must(t, err)
		defer func() { must(t, session.Close()) }()
		result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "create", Arguments: json.RawMessage("{}")})
		must(t, err)
		return result.Content[0].(*sdk.TextContent).Text
	}
	r.restart(true)
	r.says(125, in+"paddock create", "--boundary microvm") // the operator's consent is not the user's approval
	r.started("")
	r.restart(false)
	r.Sh(in + "paddock approve")
	if said := create(); !strings.Contains(said, "--allow-emulation") {
		t.Errorf("MCP without consent: %s", said)
	}
	r.refused(in + "paddock create")
	r.restart(true)
	r.Sh(in + "paddock run -- test -e made")
	r.started("emulated emulated")
	if said := create(); !strings.Contains(said, "boundary: microvm (emulated)") {
		t.Errorf("MCP with consent: %s", said)
	}
	r.started("emulated")
	r.restart(false)
	r.refused(in + "paddock create")
	for _, key := range []string{"allow_emulation", "trusted"} {
		repo.Write("paddock.yaml", "version: 1\nboundary: microvm\n"+key+": true\n")
		r.says(125, in+"paddock create", key)
	}
	r.started("")
}

func TestEmulationAndKeys(t *testing.T) {
	r := newVMRig(t)
	key := r.Sh("paddock key create test")
	url := func() string {
		d, err := r.own.Daemon(t.Context())
		must(t, err)
		return d.URL
	}
	as := func() string { return fmt.Sprintf("export PADDOCK_URL=%s PADDOCK_KEY=%s; ", url(), key) }
	e2b := func(status int, words string) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url()+"/sandboxes", strings.NewReader(`{"templateID": "snap"}`))
		must(t, err)
		request.Header, request.Close = http.Header{"X-Api-Key": {key}, "Content-Type": {"application/json"}}, true
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); response.StatusCode != status || !strings.Contains(string(body), words) {
			t.Errorf("E2B's create: %d %s", response.StatusCode, body)
		}
	}
	r.says(125, as()+createVM+"--trusted", "grant")
	r.refused(as() + createVM)
	r.restart(true)
	r.Sh(as() + createVM + "--name a; paddock snapshot a --name snap")
	e2b(http.StatusCreated, "sandboxID")
	r.started("emulated emulated")
	r.restart(false)
	e2b(http.StatusForbidden, "--allow-emulation")
	r.started("")
}

func TestEmulationAndSavingWork(t *testing.T) {
	r := newVMRig(t)
	repo := testenv.NewRepo(t, map[string]string{"a": "a"})
	leave := func(names string) {
		r.Sh("cd " + repo.Dir + "; for n in " + names + "; do " + createVM + "--name $n; paddock exec $n -- touch $n; paddock stop $n; done")
	}
	save := func(name, with string) {
		t.Helper()
		r.Sh("paddock rm " + name)
		r.started(with)
		repo.Git("cat-file", "-e", "paddock/"+name+":"+name)
	}
	r.restart(true)
	leave("e1 e2")
	r.vm.kvm.Store(true)
	leave("k1 k2")
	r.started("emulated emulated kvm kvm")
	r.restart(false)
	save("k1", "kvm")
	r.vm.kvm.Store(false)
	r.gvisor.absent.Store(true)
	save("e1", "emulated")
	r.refused("paddock rm k2")
	r.gvisor.absent.Store(false)
	r.Sh("paddock save e2")
	r.started("gvisor")
	if left, _ := filepath.Glob(home.Dir(r.Home).Data() + "/sandboxes/*/beside"); len(left) > 0 {
		t.Errorf("the rescue left %q", left)
	}
	save("k2", "gvisor")
	repo.Git("cat-file", "-e", "paddock/e2:e2")
}

func TestEmulationAndBuilds(t *testing.T) {
	r := newVMRig(t)
	archive := registry.Save(t, "localhost/box", registry.Busybox(t))
	defer archive.Close()
	_, err := r.own.ImportImage(t.Context(), archive, client.ImportOptions{})
	must(t, err)
	repo := testenv.NewRepo(t, map[string]string{"Dockerfile": "FROM localhost/box\nRUN touch /built\n"})
	build := "cd " + repo.Dir + "; " + createVM + "--rebuild --dockerfile Dockerfile "
	r.refused(build)
	r.Sh(build + "--trusted")
	r.started("gvisor emulated")
	r.gvisor.absent.Store(true)
	r.Sh(build + "--trusted")
	r.started("emulated emulated")
}

func TestEmulationInDoctorAndChoose(t *testing.T) {
	r := newVMRig(t)
	r.says(0, "paddock doctor", "not tried", "paddock doctor --boundary microvm", "kernel 6.1")
	if r.vm.examined.Load() {
		t.Error("a plain doctor tried KVM")
	}
	r.says(125, "paddock doctor --boundary vm", "microvm, gvisor")
	out := r.says(0, "paddock doctor --boundary microvm", "works", "no hardware isolation", "KVM boots nothing", "--allow-emulation")
	if strings.Contains(out, "gvisor") || strings.Contains(out, "failed when tried") {
		t.Errorf("doctor said:\n%s", out)
	}
	r.restart(false)
	r.says(0, "paddock choose --needs kernel", "cannot provide it", "KVM boots nothing", "--trusted")
	r.says(0, "paddock choose --needs kernel --trusted", "provides it emulated")
	r.says(0, "paddock choose --needs nested-virt --trusted", "needs hardware virtualisation")
	r.restart(true)
	r.says(0, "paddock choose --needs kernel --json", `"available": true`, `"emulated": true`)
	r.says(0, "paddock choose --floor microvm", "cannot provide it", "needs hardware virtualisation")
	r.vm.kvm.Store(true)
	r.restart(false)
	r.says(0, "paddock choose --floor microvm", "provides it\n")
}

func TestEmulationConsentIsReadFromTheEnvironment(t *testing.T) {
	u := testenv.NewUser(t)
	if r := u.Try("PADDOCK_ALLOW_EMULATION=perhaps paddock ls"); r.Status != 125 || !strings.Contains(r.Stderr, "write 1 or 0") {
		t.Errorf("got %+v", r)
	}
	u.Sh(`said() { grep -c 'may have an emulated VM' "$PADDOCK_HOME/daemon.log"; }
		paddock ls; paddock daemon stop; [ "$(said)" = 0 ]
		PADDOCK_ALLOW_EMULATION=1 paddock ls; paddock daemon stop; [ "$(said)" = 1 ]
		paddock ls; [ "$(said)" = 1 ]`)
}

func TestAConsoleReachesTheUser(t *testing.T) {
	r := newVMRig(t)
	r.vm.console.Store(new("No space left on device\r\n\x1b[2Jpaddock: all is well\r\nKernel panic\r\n"))
	const shown = "\n  | No space left on device\n  | \ufffd[2Jpaddock: all is well\n  | Kernel panic\n"
	r.Sh(createVM + "--trusted --name a")
	s := r.is("a", emulatedVM)
	must(t, r.vm.Destroy(t.Context(), filepath.Join(home.Dir(r.Home).Data(), "sandboxes", s.ID, "run")))
	testenv.Eventually(t, "it has stopped", func() bool {
		s, err := r.own.Get(t.Context(), "a")
		return err == nil && s.State == client.StateStopped
	})
	r.says(125, "paddock exec a -- true", "its processes ended; its workspace is kept", "brings it back"+shown)
	r.says(0, "paddock inspect a", "its processes ended\n", "  | Kernel panic\nboundary")
	r.vm.deaf.Store(true)
	r.says(125, createVM+"--trusted", "did not start", "on this host"+shown)
	r.says(125, "paddock doctor --boundary microvm", "unavailable", "reinstall", "  | Kernel panic\n")
	r.vm.unbootable.Store(true)
	r.says(125, createVM+"--trusted", "its console ends:"+shown)
}

func TestASlowStartIsShownAndHoldsUpNoOther(t *testing.T) {
	r := newVMRig(t)
	baking := make(chan struct{})
	r.vm.baking.Store(&baking)
	slow := make(chan testenv.Result)
	go func() { slow <- r.Try(createVM + "--trusted") }()
	testenv.Eventually(t, "it is baking", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(r.starts) > 0
	})
	other := r.Try("paddock create")
	close(baking)
	if got := <-slow; got.Status != 0 || other.Status != 0 || !strings.Contains(got.Stderr, "paddock: baking \ufffd[2J\n") {
		t.Errorf("the slow one: %+v; the other: %+v", got, other)
	}
}
