// Package nic makes a sandbox's one network device, from inside. The device
// leads nowhere but to the daemon, so no promise rests on this package.
package nic

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/link"
)

const (
	nearName = "eth0"
	farName  = "gate"
	// These lie past the idle tunnels that a kernel may put in every namespace.
	nearIndex = 100
	farIndex  = 101
)

// OpenTunnel makes a link.Tunnel, which lasts until the descriptor is closed.
func OpenTunnel() (fd int, err error) {
	if fd, err = unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0); err != nil {
		return -1, fmt.Errorf("open /dev/net/tun: %w", err)
	}
	request, _ := unix.NewIfreq(nearName) // the name is short
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	if err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err == nil {
		err = withRouting(func(r *routing) error {
			if err := findIndex(request); err != nil {
				return err
			}
			index := request.Uint32()
			if err := r.do(unix.RTM_NEWLINK, 0, linkInfo(index, unix.IFF_UP), attribute(unix.IFLA_MTU, number(link.MTU))); err != nil {
				return err
			}
			return r.address(index)
		})
	}
	if err != nil {
		unix.Close(fd)
		return -1, fmt.Errorf("make a TUN device: %w", err)
	}
	return fd, nil
}

// findIndex needs a socket of this family under gVisor.
func findIndex(request *unix.Ifreq) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.IoctlIfreq(fd, unix.SIOCGIFINDEX, request)
}

// OpenPair makes a link.Pair, and returns its packet socket. A host often keeps /dev/net/tun from a container.
func OpenPair() (int, error) {
	err := withRouting(func(r *routing) error {
		const peer = 1 // VETH_INFO_PEER
		end := func(index uint32, name string) []byte {
			return join(linkInfo(index, unix.IFF_NOARP), attribute(unix.IFLA_IFNAME, []byte(name+"\x00")), attribute(unix.IFLA_MTU, number(link.MTU)),
				attribute(unix.IFLA_NUM_TX_QUEUES, number(1)), attribute(unix.IFLA_NUM_RX_QUEUES, number(1)))
		}
		if err := r.do(unix.RTM_NEWLINK, unix.NLM_F_CREATE, end(nearIndex, nearName), attribute(unix.IFLA_ADDRESS, []byte(link.PairAddress)),
			attribute(unix.IFLA_LINKINFO, attribute(unix.IFLA_INFO_KIND, []byte("veth")), attribute(unix.IFLA_INFO_DATA, attribute(peer, end(farIndex, farName))))); err != nil {
			return err
		}
		for _, index := range []uint32{farIndex, nearIndex} {
			if err := r.raiseQuietly(index); err != nil {
				return err
			}
		}
		return r.address(nearIndex)
	})
	if errors.Is(err, unix.EOPNOTSUPP) {
		return -1, errors.New("the host's kernel has no veth devices; load them with sudo modprobe veth")
	} else if err != nil {
		return -1, fmt.Errorf("make a veth pair: %w", err)
	}
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("open a packet socket: %w", err)
	}
	const everyProtocol = unix.ETH_P_ALL << 8 // in network order, on the little-endian hosts that there are builds for
	if err := errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_VNET_HDR, 1), // which spares checksums
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 2<<20),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: everyProtocol, Ifindex: farIndex}),
	); err != nil {
		unix.Close(fd)
		return -1, fmt.Errorf("bind a packet socket: %w", err)
	}
	return fd, nil
}

// RaiseVirtual sets up a link.Virtual device, and the loopback, in a kernel that has just booted.
func RaiseVirtual() error {
	const loopback = 1
	request, _ := unix.NewIfreq(nearName) // the name is short
	err := withRouting(func(r *routing) error {
		if err := findIndex(request); err != nil {
			return err
		}
		index := request.Uint32()
		return cmp.Or(r.do(unix.RTM_NEWLINK, 0, linkInfo(loopback, unix.IFF_UP)),
			r.do(unix.RTM_NEWLINK, 0, linkInfo(index, unix.IFF_NOARP), attribute(unix.IFLA_MTU, number(link.MTU))), r.raiseQuietly(index), r.address(index))
	})
	if err != nil {
		return fmt.Errorf("set up %s: %w", nearName, err)
	}
	return nil
}

// DropCapabilities gives up, in every thread, those that OpenPair needed.
func DropCapabilities() error {
	header, none := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, new([2]unix.CapUserData)
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(none)), 0); errno != 0 { //nolint:gosec // The call takes pointers.
		return fmt.Errorf("drop capabilities: %w", errno)
	}
	return nil
}
