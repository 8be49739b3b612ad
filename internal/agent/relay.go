package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"
)

// relayPorts passes the connections to some ports of localhost on to the same ports elsewhere, for as long as the agent runs.
func relayPorts(relays map[uint16]netip.Addr) error {
	for port, to := range relays {
		listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)))
		if err != nil {
			return fmt.Errorf("listen for another service: %w", err)
		}
		go func() {
			for {
				conn, err := listener.AcceptTCP()
				if err != nil { // it has run out of descriptors
					time.Sleep(100 * time.Millisecond)
					continue
				}
				go relay(conn, netip.AddrPortFrom(to, port))
			}
		}()
	}
	return nil
}

func relay(in *net.TCPConn, to netip.AddrPort) {
	defer in.Close()
	dialer := net.Dialer{KeepAlive: -1, Timeout: dialTimeout}
	out, err := dialer.DialTCP(context.Background(), "tcp", netip.AddrPort{}, to)
	if err != nil {
		_ = in.SetLinger(0) // a reset is the nearest thing to a refusal
		return
	}
	defer out.Close()
	ended := make(chan error, 2)
	for _, way := range [][2]*net.TCPConn{{out, in}, {in, out}} {
		go func() {
			_, err := io.Copy(struct{ io.Writer }{way[0]}, struct{ io.Reader }{way[1]})
			ended <- errors.Join(err, way[0].CloseWrite())
		}()
	}
	if <-ended == nil {
		<-ended
	}
}
