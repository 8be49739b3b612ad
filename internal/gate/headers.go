package gate

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-sandbox/paddock/internal/egress"
)

// MinMasked is the fewest bytes of a header's own text that are masked. A shorter text turns up in replies by chance.
const MinMasked = 8

const maxHeaderName = 128

// HeaderRule gives every request to a site some headers. Of the rules that fit a connection, only the narrowest counts.
type HeaderRule struct {
	Site    egress.Site
	Headers []Header
}

// Header replaces those of its name that a request has. Its value is a secret.
type Header struct {
	Name, Value string
	// Bound are the parts of Value that whoever made the rule may not learn, and Chosen the others.
	Bound, Chosen []string
	// Fault, if set, says why it has no value.
	Fault string
}

// CheckHeaderName refuses a header that could change how a request is read, or that would not keep a secret.
func CheckHeaderName(name string) error {
	r := request{header: http.Header{name: nil}}
	switch {
	case len(name) > maxHeaderName || !httpguts.ValidHeaderFieldName(name): // it is not quoted, since people put the value there
		return fmt.Errorf("a header's name has 1 to %d letters, digits and hyphens, and no colon or space; write one such as X-Api-Key", maxHeaderName)
	case isShown(name) || r.disguise() != "" || slices.Contains([]string{"keep-alive", "http2-settings", "grpc-encoding", "grpc-accept-encoding"}, folded(name)):
		return fmt.Errorf("no rule can set the header %s, since it frames or routes a request, or servers repeat it; have the sandbox send it, and put a credential in one such as Authorization", name)
	}
	return nil
}

// folded is the same for the names that some server takes for one header.
func folded(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

func (r *Rules) headersFor(t egress.Target) (headers []Header) {
	best := 0
	for _, rule := range r.Headers {
		if fit := rule.Site.Fit(t); fit > best {
			best, headers = fit, rule.Headers
		}
	}
	return headers
}

// chosenTexts returns all but Bound that a server might repeat of it: its parts, and the credentials within its value.
func (h Header) chosenTexts() []string {
	_, credentials, _ := strings.Cut(h.Value, " ")
	credentials = strings.TrimSpace(credentials)
	within := []string{h.Value, credentials}
	if decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(credentials, "=")); err == nil && strings.HasPrefix(strings.ToLower(h.Value), "basic ") {
		user, password, _ := strings.Cut(string(decoded), ":")
		within = append(within, string(decoded), user, password)
	}
	if folded(h.Name) == "cookie" {
		for cookie := range strings.SplitSeq(h.Value, ";") {
			_, value, _ := strings.Cut(cookie, "=")
			within = append(within, strings.Trim(value, `" `))
		}
	}
	return append(slices.DeleteFunc(within, func(text string) bool { return len(text) < MinMasked || strings.Contains(text, "\n") }), h.Chosen...)
}

// hiddenTexts returns what no log may hold.
func (r *Rules) hiddenTexts() (texts []string) {
	var chosen []string
	for _, s := range r.Secrets {
		texts = append(texts, s.Value)
	}
	for _, rule := range r.Headers {
		for _, h := range rule.Headers {
			texts, chosen = append(texts, h.Bound...), append(chosen, h.chosenTexts()...)
		}
	}
	return slices.DeleteFunc(append(texts, chosen...), func(text string) bool { return text == "" })
}

// setHeaders follows inject, and answers as that does.
func (x *exchange) setHeaders(headers []Header, r *request, allowed egress.Verdict) egress.Verdict {
	p := x.passage
	for _, h := range headers {
		for _, text := range h.Bound {
			x.mask.AddValue(text)
		}
		for _, text := range h.chosenTexts() {
			x.mask.AddChosen(text)
		}
	}
	if len(headers) == 0 {
		return allowed
	} else if !r.secure && p.target.Name != egress.HostName {
		allowed.Reason = "the header " + headers[0].Name + " was not set, since it travels only over TLS; use https"
		return allowed
	} else if v := p.checkHosts(r); !v.Allow { // even at a literal address, the host picks the server
		return v
	}
	for _, h := range headers {
		switch {
		case h.Fault != "":
			return egress.Verdict{Rule: bySecret, Reason: "the header " + h.Name + " cannot be set: " + h.Fault}
		case r.mayBeTrace():
			return egress.Verdict{Rule: bySecret, Reason: "TRACE would show the header " + h.Name}
		case httpguts.HeaderValuesContainsToken(r.header["Connection"], h.Name):
			return egress.Verdict{Rule: bySecret, Reason: "its header Connection would have a proxy drop the header " + h.Name}
		}
		for name := range r.header {
			if folded(name) == folded(h.Name) {
				delete(r.header, name)
			}
		}
		r.header.Set(h.Name, h.Value)
		x.headers = append(x.headers, h.Name)
	}
	return allowed
}
