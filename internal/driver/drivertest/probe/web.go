package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"

	"github.com/coder/websocket"
)

func listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address) //nolint:noctx // It does not block.
	if err == nil {
		fmt.Println("listening")
	}
	return listener, err
}

// web is as strict as a development server: it answers only to localhost, and only to its own origin.
func web(address string) error {
	listener, err := listen(address)
	if err != nil {
		return err
	}
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host, _, _ := net.SplitHostPort(r.Host); host != "localhost" {
			http.Error(w, "this host is not allowed", http.StatusForbidden)
			return
		}
		switch r.URL.Path {
		case "/socket":
			if conn, err := websocket.Accept(w, r, nil); err == nil {
				stream := websocket.NetConn(r.Context(), conn, websocket.MessageText)
				_, _ = io.Copy(stream, stream) // the test sees a failure
			}
		case "/hang":
			fmt.Println("hanging")
			<-r.Context().Done()
		case "/events":
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "data: first\n\n")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		default:
			request, _ := httputil.DumpRequest(r, true)
			_, _ = w.Write(request)
		}
	}))
}

// echo sends each connection's bytes back, and their count once they have ended.
func echo(address string) error {
	listener, err := listen(address)
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go func() {
				defer conn.Close()
				n, _ := io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}) // the test sees a failure
				_, _ = fmt.Fprint(conn, " ", n)
			}()
		}
	}
	return err
}
