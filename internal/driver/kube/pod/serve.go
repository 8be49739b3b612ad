package pod

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/paddock-sandbox/paddock/internal/agent"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/loopback"
)

// Serve is a sandbox's first process. It returns only on failure.
func Serve(daemon Key) error {
	answer, err := agent.New(ownAddresses()...)
	if err != nil {
		return err
	}
	front, err := loopback.New()
	if err != nil {
		return err
	}
	control := &controlled{oomCounter: openOOMCounter()}
	return listen(daemon, func(line link.Line, c net.Conn) {
		switch line {
		case link.ForControl:
			control.serve(c)
		case link.ForWire:
			front.Serve(c)
		default:
			answer(line, c)
		}
	})
}

// ownAddresses are the pod's, at which a server that binds its host's name listens.
func ownAddresses() (own []string) {
	all, _ := net.InterfaceAddrs() // without them, servers on loopback are still reached
	for _, address := range all {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			own = append(own, network.IP.String())
		}
	}
	return own
}

// Witness is a pod that no policy filters, and that runs nobody's code. It is something to reach, and tries to reach others.
func Witness(daemon Key) error {
	go func() {
		Door()
		os.Exit(0)
	}()
	return listen(daemon, func(line link.Line, c net.Conn) {
		if line == link.ForControl {
			new(controlled).serve(c)
		}
		c.Close()
	})
}

func listen(daemon Key, answer func(link.Line, net.Conn)) error {
	id, err := NewIdentity(NewSeed())
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{Port: Port})
	if err != nil {
		return err
	}
	fmt.Println(id.Key.Announcement())
	return id.Accept(listener, daemon, answer)
}

// maxHandshakes bounds what strangers can make a pod hold.
const maxHandshakes = 256

// Accept hands each of the daemon's connections to answer, on a goroutine of its own, until the listener is closed.
func (id Identity) Accept(listener net.Listener, daemon Key, answer func(link.Line, net.Conn)) error {
	config, turns := id.trusting(daemon), make(chan struct{}, maxHandshakes)
	for {
		turns <- struct{}{}
		raw, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return err
		} else if err != nil { // such as a lack of descriptors, which passes
			<-turns
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go func() {
			c, word := conn{tls.Server(raw, config)}, make([]byte, 1)
			_ = c.SetDeadline(time.Now().Add(handshakeTimeout)) // a closed one fails below
			_, err := io.ReadFull(c, word)
			if err == nil {
				_, err = c.Write(word)
			}
			if <-turns; err != nil || c.SetDeadline(time.Time{}) != nil {
				raw.Close()
				return
			}
			answer(link.Line(word[0]), c)
		}()
	}
}
