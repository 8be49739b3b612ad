package api

import (
	"encoding/json"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// progressBacklog is how many reports wait for a slow reader. Later ones are dropped, since they must hold up no pull.
const progressBacklog = 1024

// wantsProgress is false behind a proxy, since some take a 102 for the answer.
func wantsProgress(r *http.Request) bool {
	return r.Header.Get(client.ProgressHeader) == "true" && r.ProtoAtLeast(1, 1) && r.Header.Get("Expect") == "" &&
		r.Header.Get("Via")+r.Header.Get("Forwarded")+r.Header.Get("X-Forwarded-For") == ""
}

// reporting sends each report as a 102 response, until the handler turns to its answer.
type reporting struct {
	http.ResponseWriter
	reports chan sandbox.Progress
	// end returns once the reports so far have been sent.
	end func()
}

// newReporting sends them to early, so that they do not count as the status of answer.
func newReporting(answer, early http.ResponseWriter) *reporting {
	r := &reporting{ResponseWriter: answer, reports: make(chan sandbox.Progress, progressBacklog)}
	ending, ended := make(chan struct{}), make(chan struct{})
	r.end = sync.OnceFunc(func() {
		close(ending)
		<-ended
	})
	send := func(p sandbox.Progress) {
		data, _ := json.Marshal(client.Progress(p)) // it is plain data
		conn := http.NewResponseController(early)
		_ = conn.SetWriteDeadline(time.Now().Add(bodyTimeout)) // the connection may be gone
		early.Header().Set(client.ProgressHeader, url.PathEscape(string(data)))
		early.WriteHeader(http.StatusProcessing)
		early.Header().Del(client.ProgressHeader)
		_ = conn.SetWriteDeadline(time.Time{})
	}
	go func() {
		defer close(ended)
		for {
			select {
			case p := <-r.reports:
				send(p)
			case <-ending:
				for range len(r.reports) {
					send(<-r.reports)
				}
				return
			}
		}
	}()
	return r
}

func (r *reporting) report(p sandbox.Progress) {
	select {
	case r.reports <- p:
	default:
	}
}

func (r *reporting) Header() http.Header {
	r.end()
	return r.ResponseWriter.Header()
}

func (r *reporting) WriteHeader(status int) {
	r.end()
	r.ResponseWriter.WriteHeader(status)
}

func (r *reporting) Write(p []byte) (int, error) {
	r.end()
	return r.ResponseWriter.Write(p)
}

// Unwrap lets http.ResponseController reach the connection.
func (r *reporting) Unwrap() http.ResponseWriter { return r.ResponseWriter }
