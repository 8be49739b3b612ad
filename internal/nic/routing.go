package nic

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// routing is a netlink socket. The libraries for it would add more to the agent's start than these few messages take.
type routing struct{ fd int }

func withRouting(use func(*routing) error) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(&routing{fd})
}

func (r *routing) do(kind, flags uint16, parts ...[]byte) error {
	body := join(parts...)
	head := binary.NativeEndian.AppendUint16(binary.NativeEndian.AppendUint16(number(uint32(unix.SizeofNlMsghdr+len(body))), kind), flags|unix.NLM_F_REQUEST|unix.NLM_F_ACK)
	if _, err := unix.Write(r.fd, join(head, number(1), number(0), body)); err != nil {
		return err
	}
	answer := make([]byte, 1024)
	if n, err := unix.Read(r.fd, answer); err != nil {
		return err
	} else if n < unix.SizeofNlMsghdr+4 {
		return errors.New("netlink gave a short answer")
	}
	if errno := -int32(binary.NativeEndian.Uint32(answer[unix.SizeofNlMsghdr:])); errno != 0 {
		return unix.Errno(errno)
	}
	return nil
}

// raiseQuietly brings a device up with no link-local address, which it would announce.
func (r *routing) raiseQuietly(index uint32) error {
	const noLinkLocal = 1 // IN6_ADDR_GEN_MODE_NONE, which a kernel without IPv6 refuses
	_ = r.do(unix.RTM_NEWLINK, 0, linkInfo(index, 0), attribute(unix.IFLA_AF_SPEC, attribute(unix.AF_INET6, attribute(unix.IFLA_INET6_ADDR_GEN_MODE, []byte{noLinkLocal}))))
	return r.do(unix.RTM_NEWLINK, 0, linkInfo(index, unix.IFF_UP))
}

// address gives a device its addresses, and routes everything through it.
func (r *routing) address(index uint32) error {
	add := func(family uint8, own, gateway string, bits uint8) error {
		if err := r.do(unix.RTM_NEWADDR, unix.NLM_F_CREATE, []byte{family, bits, unix.IFA_F_NODAD, unix.RT_SCOPE_UNIVERSE}, number(index),
			attribute(unix.IFA_LOCAL, netip.MustParseAddr(own).AsSlice())); err != nil {
			return err
		}
		route := []byte{family, 0, 0, 0, unix.RT_TABLE_MAIN, unix.RTPROT_BOOT, unix.RT_SCOPE_UNIVERSE, unix.RTN_UNICAST}
		return r.do(unix.RTM_NEWROUTE, unix.NLM_F_CREATE|unix.NLM_F_REPLACE, route, number(0),
			attribute(unix.RTA_GATEWAY, netip.MustParseAddr(gateway).AsSlice()), attribute(unix.RTA_OIF, number(index)))
	}
	_ = add(unix.AF_INET6, sandbox.OwnIPv6, sandbox.GateIPv6, 126) // the kernel may have no IPv6
	return add(unix.AF_INET, sandbox.OwnIPv4, sandbox.GateIPv4, 30)
}

// linkInfo is an ifinfomsg that sets some flags.
func linkInfo(index, flags uint32) []byte {
	return join(number(0), number(index), number(flags), number(flags))
}

func attribute(kind uint16, parts ...[]byte) []byte {
	value := join(parts...)
	head := binary.NativeEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, uint16(unix.SizeofRtAttr+len(value))), kind)
	return join(head, value, make([]byte, -len(value)&3))
}

func number(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }

func join(parts ...[]byte) []byte { return bytes.Join(parts, nil) }
