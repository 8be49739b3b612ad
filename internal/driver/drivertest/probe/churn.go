package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// churn keeps a server and its clients busy, beside an epoll from which a file has been taken. For each
// line of its input, it says "well" once every client has been answered again, or else what is wrong.
func churn() error {
	epoll, err := epollWithAPast()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0") //nolint:noctx // It does not block.
	if err != nil {
		return err
	}
	go serveEchoes(listener)
	answered := make([]chan error, 6)
	for i := range answered {
		answered[i] = make(chan error, 1)
		go pester(listener.Addr().String(), i%2 == 0, answered[i])
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("well") {
		for _, answers := range answered {
			if err := errors.Join(<-answers, <-answers); err != nil { // the first may be old
				return err
			}
		}
		events := make([]unix.EpollEvent, 2)
		if n, _ := unix.EpollWait(epoll, events, 0); slices.ContainsFunc(events[:max(n, 0)], func(e unix.EpollEvent) bool { return e.Fd == 1 }) {
			return errors.New("epoll reports a file that was taken from it")
		}
	}
	return nil
}

// epollWithAPast reported two files at once, and no longer has the one numbered 1.
func epollWithAPast() (int, error) {
	epoll, err := unix.EpollCreate1(0)
	var files [2]int
	for i := range files {
		fd, eventErr := unix.Eventfd(1, 0)
		files[i], err = fd, errors.Join(err, eventErr, unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(i)}))
	}
	_, waitErr := unix.EpollWait(epoll, make([]unix.EpollEvent, 2), 0)
	return epoll, errors.Join(err, waitErr, unix.EpollCtl(epoll, unix.EPOLL_CTL_DEL, files[1], nil))
}

func serveEchoes(listener net.Listener) {
	for {
		if conn, err := listener.Accept(); err == nil {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}) // its client reports a failure
			}()
		}
	}
}

// pester tells of each answer while there is room to, and of its first failure in any case.
func pester(address string, redial bool, answers chan<- error) {
	var conn net.Conn
	for err := error(nil); ; {
		if conn == nil {
			conn, err = net.Dial("tcp", address) //nolint:noctx // The test has a deadline.
		}
		if err == nil {
			_, err = conn.Write([]byte{1})
		}
		if err == nil {
			_, err = io.ReadFull(conn, make([]byte, 1))
		}
		for err != nil {
			answers <- err
		}
		if redial {
			_ = conn.(*net.TCPConn).SetLinger(0) // or thousands would wait to close
			conn.Close()
			conn = nil
		}
		select {
		case answers <- nil:
		default:
		}
	}
}
