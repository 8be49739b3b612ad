// Package qemu is all that the microvm driver knows of QEMU: where it is, how it is run, and how its guest's memory is read.
// Another hypervisor would take the place of this package and of qmp.
package qemu

import (
	"fmt"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/guest"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/warden"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Limits of the machine.
const (
	// MaxCPUs is as many as can be addressed without an interrupt remapper.
	MaxCPUs = 255
	// MemoryUnit divides the size of every guest's memory.
	MemoryUnit = 8 << 10
	// Overhead is about the most memory that QEMU takes beside its guest's.
	Overhead = translationCache + 128*sandbox.MiB

	translationCache = 128 * sandbox.MiB
)

// KVM is the device of hardware virtualisation.
const KVM = "/dev/kvm"

// Paths beneath QEMU's root.
const (
	// Dir is where an Installation shows.
	Dir        = "/qemu"
	KernelFile = "/kernel"
	InitrdFile = "/initrd"
)

// DiskFile is where the disk with a serial number shows.
func DiskFile(number string) string { return "/" + number + ".disk" }

// Machine is a VM's hardware. A saved VM needs the same again, so it is part of a stored format.
type Machine struct {
	CPUs     int   `json:"cpus"`
	Memory   int64 `json:"memory"`
	Emulated bool  `json:"emulated"`
	// Disks are serial numbers. Only serial.OwnDisk is writable.
	Disks []string `json:"disks"`
}

// realCPU is the host's, less nested virtualisation and the performance counters. Both would lay open much more of KVM.
const realCPU = "host,vmx=off,svm=off,pmu=off"

// emulatedCPU is all that QEMU can imitate, so that programs built for recent processors run, less what is slow to imitate.
const emulatedCPU = "max,la57=off,erms=off,fsrm=off,smap=off,smep=off,pku=off,pks=off,mpx=off,svm=off"

// Command returns the arguments and the environment that run the machine. Unless it boots, it is restored.
func (m Machine) Command(boots bool) (argv, env []string) {
	accel, cpu := "kvm", realCPU
	if m.Emulated {
		accel, cpu = fmt.Sprint("tcg,tb-size=", translationCache/sandbox.MiB), emulatedCPU
	}
	argv = []string{Dir + "/" + program, "-L", Dir, "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot"}
	add := func(option, format string, values ...any) {
		argv = append(argv, option, fmt.Sprintf(format, values...))
	}
	add("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny")
	// Debian's kernel finds virtio devices only through ACPI.
	add("-machine", "microvm,memory-backend=ram,acpi=on,pic=off,pit=off,rtc=off,pcie=off,usb=off,isa-serial=on,auto-kernel-cmdline=off,suppress-vmdesc=on,dump-guest-core=off,mem-merge=off")
	add("-bios", firmware)
	add("-accel", "%s", accel)
	add("-cpu", "%s", cpu)
	add("-smp", "%d", m.CPUs)
	add("-m", "%dB", m.Memory)
	add("-object", "memory-backend-file,id=ram,size=%d,mem-path=/memory,share=off", m.Memory) // Filter answers the opening of that
	add("-global", "migration.send-configuration=off")                                        // SaveDevices writes none
	add("-global", "migration.announce-rounds=0")                                             // its network has no switch to tell
	add("-global", "virtio-mmio.force-legacy=false")
	for id, fd := range []int{warden.SerialFD, warden.MonitorFD, warden.FilesFD, warden.LinkFD} {
		add("-chardev", "socket,id=c%d,fd=%d", id, fd)
	}
	add("-serial", "chardev:c0")
	add("-mon", "c1,mode=control")
	add("-device", "virtio-serial-device,max_ports=3")
	add("-device", "virtserialport,chardev=c2,nr=%d", serial.FilesPort)
	add("-device", "virtserialport,chardev=c3,nr=%d", serial.LinkPort)
	add("-netdev", "socket,id=net,fd=%d", warden.NetworkFD)
	add("-device", "virtio-net-device,netdev=net,guest_announce=off,host_mtu=%d,mac=%s", link.MTU, strings.ReplaceAll(fmt.Sprintf("% x", link.PairAddress), " ", ":"))
	for _, number := range m.Disks {
		access := "read-only=on"
		if number == serial.OwnDisk { // nothing boots from it after a crash, so it need never be flushed
			access = "cache.no-flush=on,discard=unmap"
		}
		add("-blockdev", "driver=file,node-name=%s,filename=%s,locking=off,%s", number, DiskFile(number), access)
		add("-device", "virtio-blk-device,drive=%[1]s,serial=%[1]s,num-queues=1,werror=report,rerror=report", number)
	}
	if boots {
		argv = append(argv, "-kernel", KernelFile, "-initrd", InitrdFile, "-append", m.commandLine())
	} else {
		add("-incoming", "fd:%d", warden.DevicesFD)
	}
	return argv, []string{"LD_LIBRARY_PATH=" + Dir, "QEMU_MODULE_DIR=" + Dir}
}

// commandLine is the kernel's.
func (m Machine) commandLine() string {
	line := strings.Join([]string{
		"console=ttyS0 quiet panic=-1 oops=panic reboot=t", // a panic resets the machine, which ends QEMU
		"pci=off swiotlb=noforce no_timer_check tsc=reliable cryptomgr.notests net.ifnames=0",
		"nowatchdog rcupdate.rcu_cpu_stall_suppress=1 transparent_hugepage=never", // these would wake an idle guest, and copy pages that it shares
		"lsm=capability audit=0 psi=0 noautogroup",                                // nothing inside sets these up, and each lengthens every start of a process
		"GODEBUG=asyncpreemptoff=1",                                               // the kernel passes this on to init
	}, " ")
	// Its clock counts as the host's does, and it does not speculate. A library at a new address would be translated anew for each process.
	if m.Emulated {
		line += fmt.Sprintf(" tsc_early_khz=%d mitigations=off init_on_alloc=0 cgroup.memory=nokmem,nosocket norandmaps randomize_kstack_offset=off", tscKHz())
	}
	return line + " -- " + guest.InitCommand
}
