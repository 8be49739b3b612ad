package preview

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"
)

func TestANavigationTradesItsTokenForACookie(t *testing.T) {
	r := newRig(t, silent)
	page := r.Get(r.origin+"//elsewhere.test/a%2Fb?import&paddock_token="+r.pass.Token+"&x=1;2", "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Site", "none")
	equal(t, "the redirect", fmt.Sprint(page.Status, " ", page.Header.Get("Location")), "303 "+r.origin+"//elsewhere.test/a%2Fb?import&x=1;2")
	cookie, err := http.ParseSetCookie(page.Header.Get("Set-Cookie"))
	must(t, err)
	equal(t, "the cookie is host-only and hidden", cookie.Domain == "" && cookie.HttpOnly && cookie.SameSite == http.SameSiteLaxMode, true)

	page = r.Get(r.url()+`&x="><b>`, "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Site", "cross-site")
	stop, fromAfar := page.Header.Get("Location"), []string{"Sec-Fetch-Mode", "navigate", "Sec-Fetch-Site", "cross-site", "Cookie", cookie.Name + "=" + cookie.Value}
	equal(t, "from another site, the next address has the token", strings.Contains(stop, r.pass.Token), false)
	equal(t, "a page of ours goes on from there", strings.Contains(r.Get(stop, fromAfar...).Body, `url=`+r.origin+`/?x=&#34;&gt;&lt;b&gt;"`), true)
	equal(t, "that address without the cookie", r.Get(stop).Refusal, "private")
	equal(t, "a guess at it", r.Get(stop+"0", fromAfar...).Refusal, "cross_origin")
	equal(t, "that of a cookie that another preview planted", r.Get(r.origin+"/?paddock_arrival="+arrivalOf("planted"), append(fromAfar[:4:4], "Cookie", "paddock-preview=planted; "+fromAfar[5])...).Refusal, "cross_origin")
	equal(t, "uses so far", r.uses.Load(), 0)

	equal(t, "with the cookie", r.Get(r.origin, "Cookie", "paddock-preview=planted; "+cookie.Name+"="+cookie.Value).Status, http.StatusOK)
	equal(t, "a program is not redirected", r.Get(r.url(), "Accept", "text/html", "Sec-Fetch-Mode", "cors").Status, http.StatusOK)
	secure := target{site: Site{Secure: true}}.cookie(r.pass, false)
	equal(t, "the cookie under TLS", secure.Secure && strings.HasPrefix(secure.Name, "__Host-"), true)
}

func TestOnlyThePreviewsOwnPagesUseItsCookie(t *testing.T) {
	r := newRig(t, silent)
	sibling := strings.Replace(r.origin, boxID, "zzzzzzzzzzzz", 1)
	for _, c := range []struct {
		method string
		header []string
		passes bool
	}{
		{"GET", nil, true},
		{"GET", []string{"Sec-Fetch-Site", "none", "Sec-Fetch-Mode", "navigate"}, true},
		{"POST", []string{"Sec-Fetch-Site", "same-origin", "Origin", "null"}, true},
		{"GET", []string{"Origin", r.origin, "Upgrade", "websocket"}, true},
		{"GET", []string{"Referer", r.origin + "/page"}, true},
		{"GET", []string{"Sec-Fetch-Site", "same-site", "Sec-Fetch-Mode", "no-cors"}, false},
		{"GET", []string{"Sec-Fetch-Site", "same-site", "Sec-Fetch-Mode", "navigate"}, false},
		{"GET", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate"}, false},
		{"POST", []string{"Origin", sibling}, false},
		{"POST", []string{"Origin", "null"}, false},
		{"GET", []string{"Origin", sibling, "Upgrade", "websocket"}, false},
		{"GET", []string{"Referer", r.origin + "0/"}, false},
	} {
		before := r.uses.Load()
		page := r.Send(c.method, r.origin, "", append(c.header, "Cookie", "paddock-preview="+r.pass.Token)...)
		if (page.Status == http.StatusOK) != c.passes || (r.uses.Load() > before) != c.passes || (page.Refusal == "cross_origin") == c.passes {
			t.Errorf("%s %q: got %+v", c.method, c.header, page)
		}
	}
	equal(t, "another page that has the token", r.Get(r.url(), "Origin", sibling).Status, http.StatusOK)
}

func TestWhatTheAppIsSent(t *testing.T) {
	r := newRig(t, silent)
	key, token := "pdk_"+strings.Repeat("0a", 32), r.pass.Token
	r.Get(r.origin+"/a%2Fb?raw&paddock%5Ftoken="+token+"&b=1;2", "Paddock-Token", token, "Authorization", "bearer "+key, "X-Api-Key", key,
		"Referer", "https://elsewhere.test/?next="+url.QueryEscape(r.url()), "Cookie", `a="x y"; paddock-preview=`+token+"; b={1}; __Host-paddock-preview="+token,
		"X-Forwarded-For", "203.0.113.9", "X_Forwarded_Host", "stranger", "X-Forwarded-Port", "1", "X-Real-IP", "203.0.113.9", "Forwarded", "for=stranger",
		"Connection", "Upgrade", "Upgrade", "h2c", "User-Agent", "test")
	seen := r.seen.Load()
	equal(t, "the request", seen.Host+seen.RequestURI, "localhost:3000/a%2Fb?raw&b=1;2")
	equal(t, "its header", fmt.Sprint(seen.Header), fmt.Sprint(http.Header{"Cookie": {`a="x y"; b={1}`}, "User-Agent": {"test"},
		"X-Forwarded-For": {"127.0.0.1"}, "X-Forwarded-Host": {strings.TrimPrefix(r.origin, "http://")}, "X-Forwarded-Proto": {"http"}}))

	for _, c := range [][3]string{
		{"Authorization", "Bearer the-app's-own", "Bearer the-app's-own"},
		{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+key)), ""},
		{"Authorization", "Bearer " + token, ""},
		{"Referer", r.origin + "/page?q", "http://localhost:3000/page?q"},
		{"Origin", "https://elsewhere.test", "https://elsewhere.test"},
		{"Origin", r.origin, "http://localhost:3000"},
	} {
		r.Get(r.url(), c[0], c[1])
		equal(t, c[0]+": "+c[1], r.seen.Load().Header.Get(c[0]), c[2])
	}
	equal(t, "X-Forwarded-Host beside its own origin", r.seen.Load().Header.Get("X-Forwarded-Host"), "localhost:3000")
}

func TestOnlyAProxyIsBelieved(t *testing.T) {
	site := Site{Proxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}
	for _, c := range [][3]string{
		{"10.0.0.1:1", "192.0.2.66, 203.0.113.9, 10.0.0.2", "203.0.113.9"},
		{"[::ffff:10.0.0.1]:1", "203.0.113.9", "203.0.113.9"},
		{"10.0.0.1:1", "nonsense", "10.0.0.1"},
		{"192.0.2.1:1", "10.0.0.2", "192.0.2.1"},
	} {
		equal(t, fmt.Sprint(c), site.visitor(&http.Request{RemoteAddr: c[0], Header: http.Header{"X-Forwarded-For": {c[1]}}}).String(), c[2])
	}
}

func TestAReplyStaysWithinItsOrigin(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, request *http.Request) {
		h := w.Header()
		h["Set-Cookie"] = []string{"a=1; DOMAIN = preview.test; Path=/; HttpOnly", "paddock-preview=mine", "domain=2"}
		h["Clear-Site-Data"], h["Paddock-Error"], h["Cache-Control"] = []string{`"cookies"`}, []string{"expired"}, []string{"public, max-age=9, s-maxage=9"}
		h["Content-Type"], h["Location"] = nil, request.Header["Go-To"]
		_, _ = io.WriteString(w, "<html>")
	})
	h := r.Get(r.url()).Header
	h.Del("Date")
	equal(t, "the header", fmt.Sprint(h), fmt.Sprint(http.Header{"Set-Cookie": {"a=1; Path=/; HttpOnly", "domain=2"},
		"Cache-Control": {"max-age=9, private"}, "Vary": {"Sec-Fetch-Site"}, "Content-Length": {"6"}}))
	for location, want := range map[string]string{
		"http://localhost:3000/a%2Fb?c#d": r.origin + "/a%2Fb?c#d",
		"//[::1]:3000/":                   r.origin + "/",
		"https://localhost/":              r.origin + "/",
		"http://127.0.0.1:8080/":          strings.Replace(r.origin, "3000-", "8080-", 1) + "/",
		"/login":                          "/login",
		"http://localhost.example.com/":   "http://localhost.example.com/",
	} {
		equal(t, location, r.Get(r.url(), "Go-To", location).Header.Get("Location"), want)
	}
}

func TestRefusals(t *testing.T) {
	r := newRig(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	old, err := Request{Port: appPort}.Plan(time.Now().Add(-DefaultLife))
	must(t, err)
	expired, err := r.links.Add(old)
	must(t, err)
	r.add(Request{Port: 1, Public: true})
	for address, want := range map[string]string{
		r.origin:                               "401 private",
		r.origin + "?paddock_token=" + expired: "401 expired",
		strings.Replace(r.url(), "3000-", "3001-", 1):  "401 private",
		strings.Replace(r.url(), boxID, boxID[:8], 1):  "401 private",
		strings.Replace(r.url(), "3000-", "03000-", 1): "404 no_preview",
		strings.Replace(r.url(), "3000-", "65536-", 1): "404 no_preview",
		strings.Replace(r.url(), "//", "//a.", 1):      "404 no_preview",
		strings.Replace(r.url(), "preview.", "", 1):    "404 no_preview",
	} {
		page := r.Get(address)
		equal(t, address, fmt.Sprint(page.Status, " ", page.Refusal), want)
	}
	equal(t, "uses by those who were refused", r.uses.Load(), 0)
	equal(t, "an app that hangs up", r.Send("POST", r.url(), "body").Refusal, "bad_reply")
	equal(t, "how often it was sent", r.uses.Load(), 1)
}

func TestRequestsAreBounded(t *testing.T) {
	r := newRig(t, silent)
	proxy := NewProxy(Site{Domain: "preview.test"}, r, nil)
	defer proxy.Close()
	proxy.count(boxID, maxRequests)
	for _, want := range []int{http.StatusServiceUnavailable, http.StatusOK, http.StatusOK} {
		w := httptest.NewRecorder()
		proxy.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, r.url(), nil))
		if equal(t, "the status", w.Code, want); want != http.StatusOK {
			proxy.count(boxID, -1)
		}
	}
}
