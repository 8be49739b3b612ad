package gate

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/paddock-sandbox/paddock/internal/egress"
)

// request is one of either version of HTTP.
type request struct {
	method string
	// target is the path and query as they were sent, or *. It is empty for CONNECT.
	target string
	// hosts are all the ways in which it names its server.
	hosts  []string
	header http.Header
	secure bool
	body   io.Reader
	// proceed tells a client that waits for it to send the body.
	proceed func()
}

// setTarget takes the target in any of its forms, and reports whether it is one of them.
func (r *request) setTarget(target string) bool {
	scheme, rest, isAbsolute := strings.Cut(target, "://")
	switch {
	case r.method == http.MethodConnect:
		r.hosts = append(r.hosts, target)
	case strings.HasPrefix(target, "/") || target == "*":
		r.target = target
	case isAbsolute && (strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https")):
		end := strings.IndexAny(rest+"/", "/?")
		r.hosts, r.target = append(r.hosts, rest[:end]), "/"+strings.TrimPrefix(rest[end:], "/")
	default:
		return false
	}
	return true
}

func (r *request) rawPath() string {
	path, _, _ := strings.Cut(r.target, "?")
	return path
}

// upgrade returns the protocols that it asks to switch to, in lower case.
func (r *request) upgrade() string { return strings.ToLower(strings.Join(r.header["Upgrade"], ",")) }

// checkHosts denies a request that names another server than the allowed one.
func (p *Passage) checkHosts(r *request) egress.Verdict {
	for _, written := range r.hosts {
		host, port, err := net.SplitHostPort(written)
		if err != nil {
			host, port = written, ""
			if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
				host = host[1 : len(host)-1]
			}
		}
		switch {
		case strings.Trim(port, "0123456789") != "":
			return p.otherName("request", written)
		case !p.isTarget(host):
			return p.otherName("request", host)
		case r.method == http.MethodConnect && port != "" && port != strconv.Itoa(int(p.target.Port)):
			return egress.Verdict{Rule: byName, Reason: "it asks for a tunnel to another port; connect to that directly"}
		}
	}
	return egress.Verdict{Allow: true}
}

// disguise says how a server might take a request for another than its method and path show, if it might.
func (r *request) disguise() string {
	for name := range r.header {
		switch folded(name) {
		case "x-http-method-override", "x-http-method", "x-method-override", "x-original-method", "x-forwarded-method",
			"x-original-url", "x-original-uri", "x-rewrite-url", "x-forwarded-uri", "x-forwarded-path", "x-forwarded-prefix", "x-override-url", "x-envoy-original-path":
			return "its header " + name + " could stand for another method or path"
		}
	}
	path, query, _ := strings.Cut(r.target, "?")
	for pair := range strings.FieldsFuncSeq(query, func(c rune) bool { return c == '&' || c == ';' }) {
		key, _, _ := strings.Cut(pair, "=")
		if key, _ = url.QueryUnescape(key); strings.EqualFold(key, "_method") {
			return "its parameter _method could stand for another method"
		}
	}
	switch _, err := url.PathUnescape(path); {
	case r.method == http.MethodConnect:
		return "it asks for a tunnel"
	case err != nil || strings.Contains(path, "#"):
		return "its path is not validly encoded"
	case r.upgrade() != "" && r.upgrade() != "websocket":
		return "it asks to switch to a protocol other than WebSocket"
	}
	return ""
}

// dropUnreadableUpgrade has the server go on in HTTP/1, where the names of later requests can be checked.
func (r *request) dropUnreadableUpgrade() {
	if upgrade := r.upgrade(); !strings.Contains(upgrade, "h2") && !strings.Contains(upgrade, "http/") && !strings.Contains(upgrade, "tls") {
		return
	}
	closing := httpguts.HeaderValuesContainsToken(r.header["Connection"], "close")
	for _, name := range []string{"Upgrade", "Http2-Settings", "Connection"} {
		delete(r.header, name)
	}
	if closing {
		r.header.Set("Connection", "close")
	}
}

// answer is what the gate replies in the server's place.
type answer struct {
	status      int
	contentType string
	body        []byte
}

func (p *Passage) textAnswer(status int, text string) *answer {
	return &answer{status, "text/plain; charset=utf-8", []byte(p.gate.scrub(text) + "\n")}
}

func (p *Passage) blockedAnswer(status int, r *request, v egress.Verdict) *answer {
	text := fmt.Sprintf("Paddock blocked %.32s %s%.200s: %s.", cmp.Or(r.method, "a request to"), authority(p.target), r.rawPath(), v.Reason)
	if v.Fix != "" {
		text += fmt.Sprintf("\nThe rule that would allow it: --allow '%s'", v.Fix)
	}
	return p.textAnswer(status, text)
}

func (p *Passage) failedAnswer(reason string) *answer {
	return p.textAnswer(http.StatusBadGateway, fmt.Sprintf("Paddock could not relay this request to %s: %s.", authority(p.target), reason))
}
