package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"time"
)

// talk joins its standard streams to a connection, and passes on the end of its input.
func talk(address string) error {
	conn, err := net.Dial("tcp", address) //nolint:noctx // The test has a deadline.
	if err != nil {
		return err
	}
	go func() {
		if _, err := io.Copy(conn, os.Stdin); err == nil {
			_ = conn.(*net.TCPConn).CloseWrite() // reading reports a failure
		}
	}()
	_, err = io.Copy(struct{ io.Writer }{os.Stdout}, struct{ io.Reader }{conn})
	return err
}

// ask sends a datagram, and waits for any answer.
func ask(address string) error {
	conn, err := net.Dial("udp", address) //nolint:noctx // It does not block.
	if err != nil {
		return err
	}
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second)) // it is open
	if _, err = conn.Write([]byte("?")); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return err
}

// hold prints how many of so many connections it could have at once.
func hold(address, count string) error {
	n, err := strconv.Atoi(count)
	if err != nil {
		return err
	}
	to, err := net.ResolveTCPAddr("tcp4", address)
	if err != nil {
		return err
	}
	var held []net.Conn
	for range n {
		if conn, err := net.DialTCP("tcp", nil, to); err == nil {
			held = append(held, conn)
		}
	}
	fmt.Println(len(held))
	return nil
}

// count tells each caller how many there have been, which it holds only in memory.
func count(address string) error {
	listener, err := net.Listen("tcp", address) //nolint:noctx // It does not block.
	if err != nil {
		return err
	}
	fmt.Println("counting")
	for n := 1; ; n++ {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		_, _ = fmt.Fprintln(conn, n) // the caller may have hung up
		conn.Close()
	}
}
