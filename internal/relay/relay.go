// Package relay is what the proxies before previews and before environments share: bounds on a slow visitor,
// telling use from heartbeats, and the form of Paddock's own answers.
package relay

import (
	"fmt"
	"net/http"
)

// ErrorHeader marks an answer as Paddock's own, and not the app's.
const ErrorHeader = "Paddock-Error"

// OwnHeaders keeps an answer of Paddock's from being stored, or taken for another type.
func OwnHeaders(h http.Header, contentType string) {
	h.Set("Content-Type", contentType+"; charset=utf-8")
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
}

// Fail tells a visitor of a failure, in plain text.
func Fail(w http.ResponseWriter, status int, code, text string) {
	OwnHeaders(w.Header(), "text/plain")
	if w.Header().Set(ErrorHeader, code); code == "busy" {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(status)
	_, _ = fmt.Fprintln(w, text) // the visitor may have hung up
}
