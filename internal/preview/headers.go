package preview

import (
	"cmp"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/relay"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// rewrite makes a request look as if its browser were inside the sandbox, which is what a development server expects.
func (t target) rewrite(r *httputil.ProxyRequest) {
	h, local := r.Out.Header, "http://"+t.localHost()
	r.Out.Host, r.Out.URL.Scheme, r.Out.URL.User = t.localHost(), "http", nil
	r.Out.URL.RawQuery, _, _ = cutQuery(r.In.URL.RawQuery)
	dropCredentials(h)
	for name := range h {
		// CGI and its heirs read an underscore as a hyphen.
		if plain := strings.ToLower(strings.ReplaceAll(name, "_", "-")); strings.HasPrefix(plain, "x-forwarded-") || plain == "x-real-ip" {
			delete(h, name)
		}
	}
	if strings.EqualFold(h.Get("Upgrade"), "h2c") { // the requests after it would pass unread
		h.Del("Upgrade")
		h.Del("Connection")
	}
	h.Del("Sec-WebSocket-Extensions") // a compressed heartbeat could not be told from use
	if page, ours := strings.CutPrefix(h.Get("Referer"), t.origin()+"/"); ours {
		h.Set("Referer", local+"/"+page)
	}
	forwarded := t.origin()
	if h.Get("Origin") == t.origin() {
		// Some frameworks compare Origin with Host, and some with X-Forwarded-Host, so all three must agree.
		h.Set("Origin", local)
		forwarded = local
	}
	scheme, host, _ := strings.Cut(forwarded, "://")
	h.Set("X-Forwarded-Proto", scheme)
	h.Set("X-Forwarded-Host", host)
	h.Set("X-Forwarded-For", t.site.visitor(r.In).String())
}

// visitor is the last address on a request's way that is not a proxy's.
func (s Site) visitor(r *http.Request) netip.Addr {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // the listener is TCP
	addr := peer.Addr()
	for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header["X-Forwarded-For"], ","), ",")) {
		before, err := netip.ParseAddr(strings.TrimSpace(hop))
		if err != nil || !s.isProxy(addr) {
			break
		}
		addr = before
	}
	return addr.Unmap().WithZone("")
}

// confine keeps what a reply does to the preview's own origin.
func (t target) confine(h http.Header, public bool) {
	h.Del(relay.ErrorHeader)
	h.Del("Clear-Site-Data") // for cookies, it reaches the whole site
	cookies := slices.DeleteFunc(h["Set-Cookie"], isOurCookie)
	for h.Del("Set-Cookie"); len(cookies) > 0; cookies = cookies[1:] {
		pair, attributes, _ := strings.Cut(cookies[0], ";")
		h.Add("Set-Cookie", strings.Join(append([]string{pair}, without(attributes, ";", "domain")...), "; "))
	}
	if location := h.Get("Location"); location != "" {
		h.Set("Location", t.outward(location))
	}
	if !public {
		// No cache, on the way or in the browser, may answer one who would have been refused.
		h.Set("Cache-Control", strings.Join(append(without(strings.Join(h["Cache-Control"], ","), ",", "public", "private", "s-maxage"), "private"), ", "))
		h.Add("Vary", "Sec-Fetch-Site")
	}
}

// without returns the items of a list, each NAME or NAME=VALUE, that have none of some names.
func without(list, separator string, names ...string) (kept []string) {
	for item := range strings.SplitSeq(list, separator) {
		name, _, _ := strings.Cut(item, "=")
		if item = strings.TrimSpace(item); item != "" && !slices.Contains(names, strings.ToLower(strings.TrimSpace(name))) {
			kept = append(kept, item)
		}
	}
	return kept
}

// outward turns a URL of the sandbox's own host into that of its preview.
func (t target) outward(location string) string {
	u, err := url.Parse(location)
	if err != nil || !slices.Contains([]string{"", "http", "https"}, u.Scheme) ||
		!slices.Contains([]string{"localhost", "127.0.0.1", "::1", "0.0.0.0", "::", sandbox.OwnIPv4, sandbox.OwnIPv6}, hostName(u.Host)) {
		return location
	}
	port, err := strconv.Atoi(cmp.Or(u.Port(), strconv.Itoa(t.port)))
	if err != nil || !isPort(port) || t.alias != "" && port != t.port {
		return location
	}
	t.port = port
	u.Scheme, u.Host, _ = strings.Cut(t.origin(), "://")
	return u.String()
}
