// Command paddockd is Paddock's daemon. The paddock command starts it on demand.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/deploy/apparmor"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/daemon"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/host"
	"github.com/paddock-sandbox/paddock/internal/driver/jailed"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm"
	"github.com/paddock-sandbox/paddock/internal/driver/oci"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/version"
)

func main() {
	var s settings
	var installProfile bool
	cmd := &cobra.Command{
		Use:   "paddockd",
		Short: "Paddock's daemon",
		Long: `paddockd runs sandboxes and serves the API on a socket in PADDOCK_HOME.
The paddock command starts it on demand. Sandboxes outlive it.

Run it yourself to give it settings. It then takes over from a daemon that was
started on demand. With --listen it also serves TCP, where each call needs a key
from paddock key create.

Environment:
  PADDOCK_HOME               holds the state and the socket (default ~/.local/state/paddock)
  PADDOCK_RUNSC              the absolute path of a runsc to use instead of paddock-runsc
  PADDOCK_CONTAINER_RUNTIME  crun or runc, or the absolute path of one (default: the first installed)
  PADDOCK_VM_KERNEL          the kernel of microVMs: a .deb or a vmlinuz (default: an installed one, else apt's)
  PADDOCK_VM_CACHE           holds their kernels, disks and snapshots (default $PADDOCK_HOME/vm)
  PADDOCK_VM_ACCEL           auto, or emulation to leave KVM untried
  PADDOCK_ALLOW_EMULATION    1 does what --allow-emulation does
  HTTPS_PROXY, HTTP_PROXY    the proxy through which allowed traffic leaves, except to the hosts in NO_PROXY
  SSL_CERT_FILE              certificates for the gate and sandboxes to trust`,
		Example: `  paddockd --listen 127.0.0.1:7420
  paddockd --listen :7420 --tls-cert cert.pem --tls-key key.pem --capacity 100`,
		Version: version.Version, Args: cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if installProfile {
				return install(cmd.Context())
			}
			s.Displace = s.readyFD == 0 && cmd.Flags().NFlag() > 0
			return serve(cmd.Context(), s, cmd.Flags())
		},
	}
	cmd.AddCommand(reapCommand())
	s.addFlags(cmd.Flags())
	cmd.Flags().BoolVar(&installProfile, "install-apparmor-profile", false, "let this program create user namespaces, as Ubuntu 24.04 requires, and exit")
	cmd.AddCommand(routeCommand(), switchCommand(), fenceCommand())
	cmd.CompletionOptions.DisableDefaultCmd = true
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	err := cmd.ExecuteContext(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "paddockd:", err)
		os.Exit(1)
	}
}

func install(ctx context.Context) error {
	self, err := home.Self()
	if err != nil {
		return err
	}
	file, err := apparmor.Install(ctx, self, "/etc/apparmor.d")
	if err == nil {
		fmt.Printf("Installed %s. A daemon that is already running needs: paddock daemon stop\n", file)
	}
	return err
}

func serve(ctx context.Context, s settings, flags *pflag.FlagSet) (err error) {
	readyFD, onDemand := s.readyFD, s.readyFD > 2
	tell := func(string) {}
	if onDemand {
		ready := os.NewFile(uintptr(readyFD), "ready")
		tell = func(news string) {
			_, _ = ready.WriteString(news) // the client may have gone, or been told already
			ready.Close()
		}
	}
	defer func() {
		if err != nil {
			tell(err.Error())
		}
	}()
	syscall.Umask(0o022)
	if err := daemon.DropInherited(onDemand, readyFD); err != nil {
		return err
	}
	if s.Log, err = s.logger(); err != nil {
		return err
	}
	if s.Home, err = home.Find(); err != nil {
		return err
	} else if err := cmp.Or(s.settleEgress(), s.settleEmulation(flags), s.settleEnvironments()); err != nil {
		return err
	}
	if s.AllowEmulation {
		s.Log.Warn("untrusted code may have an emulated VM, which is not built to contain it")
	}
	cgroups := cgroup.Discover()
	if cgroups.Version() == 0 && onDemand {
		daemon.EnterScope(ctx, readyFD)
	}
	if s.Drivers, err = newDrivers(cgroups, s.Home); err != nil {
		return err
	}
	closeCluster, err := s.addKubernetes()
	if err != nil {
		return err
	}
	defer closeCluster()
	if cache := os.Getenv("PADDOCK_VM_CACHE"); cache != "" {
		s.Caches = []string{cache}
	}
	s.OnDemand, s.Ready = onDemand, func() { tell(home.Ready) }
	return daemon.Run(ctx, s.Config)
}

func newDrivers(cgroups cgroup.Hierarchy, dir home.Dir) ([]driver.Driver, error) {
	agent, err := home.Beside("paddock-agent")
	if err != nil {
		return nil, err
	}
	runsc := os.Getenv("PADDOCK_RUNSC")
	if runsc == "" {
		runsc = filepath.Join(filepath.Dir(agent), "paddock-runsc")
	} else if !filepath.IsAbs(runsc) {
		return nil, fmt.Errorf("PADDOCK_RUNSC is %q; give an absolute path", runsc)
	}
	machine := oci.Host{Agent: agent, Cgroups: cgroups}
	vm, err := newMicroVM(machine, dir)
	if err != nil {
		return nil, err
	}
	return []driver.Driver{
		&oci.GVisor{Host: machine, Runsc: runsc},
		&oci.Container{Host: machine, Runtime: os.Getenv("PADDOCK_CONTAINER_RUNTIME")},
		vm,
		host.Driver{Agent: agent},
	}, nil
}

func newMicroVM(machine jailed.Host, dir home.Dir) (*microvm.Driver, error) {
	vm := &microvm.Driver{Host: machine, Cache: cmp.Or(os.Getenv("PADDOCK_VM_CACHE"), dir.VMs()), Kernel: os.Getenv("PADDOCK_VM_KERNEL")}
	for name, value := range map[string]string{"PADDOCK_VM_CACHE": vm.Cache, "PADDOCK_VM_KERNEL": vm.Kernel} {
		if value != "" && !filepath.IsAbs(value) {
			return nil, fmt.Errorf("%s is %q; give an absolute path", name, value)
		}
	}
	switch accel := os.Getenv("PADDOCK_VM_ACCEL"); strings.ToLower(strings.TrimSpace(accel)) {
	case "", "auto":
	case "emulation":
		vm.NoKVM = true
	default:
		return nil, fmt.Errorf("PADDOCK_VM_ACCEL is %q; give auto or emulation", accel)
	}
	return vm, nil
}
