package preview

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Where a visitor shows a token.
const (
	tokenParameter = "paddock_token"
	tokenHeader    = "Paddock-Token"
	trafficHeader  = "E2b-Traffic-Access-Token"
	plainCookie    = "paddock-preview"
	// A browser lets no other host set a cookie with this prefix.
	secureCookie = "__Host-" + plainCookie
)

// arrivalParameter marks the stop that a browser makes between a link on another page and the preview.
const arrivalParameter = "paddock_arrival"

// arrivalOf shows that a browser came by the link with that token, and opens nothing without its cookie.
// The app can read the address of the page before its own, so that must not hold the token.
func arrivalOf(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:16])
}

// credentialForm matches a token or an API key, good or not.
var credentialForm = regexp.MustCompile(tokenPattern + `|(?:pdk|e2b)_[0-9a-f]{64}|pdt_[a-z0-9]+_[0-9a-f]{32}`)

// cutQuery takes our parameters out of a query, and leaves the rest byte for byte.
func cutQuery(query string) (rest string, tokens []string, arrival string) {
	var kept []string
	for pair := range strings.SplitSeq(query, "&") {
		switch name, value, _ := strings.Cut(pair, "="); unescaped(name) {
		case tokenParameter:
			tokens = append(tokens, unescaped(value))
		case arrivalParameter:
			arrival = value
		default:
			kept = append(kept, pair)
		}
	}
	return strings.Join(kept, "&"), tokens, arrival
}

func unescaped(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}

func isOurCookie(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	name = strings.TrimSpace(name)
	return name == plainCookie || name == secureCookie
}

// cutCookies takes ours out of a request's cookies. net/http's parser would drop or change some of the app's.
func cutCookies(h http.Header) (rest string, tokens []string) {
	var kept []string
	for pair := range strings.SplitSeq(strings.Join(h["Cookie"], ";"), ";") {
		if pair = strings.TrimSpace(pair); isOurCookie(pair) {
			_, token, _ := strings.Cut(pair, "=")
			tokens = append(tokens, token)
		} else if pair != "" {
			kept = append(kept, pair)
		}
	}
	return strings.Join(kept, "; "), tokens
}

// cookie outlasts its link, so that the page can then say that it has expired.
func (t target) cookie(pass Pass, framed bool) *http.Cookie {
	c := &http.Cookie{Name: plainCookie, Value: pass.Token, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode, Expires: pass.ExpiresAt.Add(24 * time.Hour)}
	if t.site.Secure {
		c.Name, c.Secure = secureCookie, true
	}
	if framed { // a browser keeps no other kind in a frame of another site, and keeps this for that site alone
		c.SameSite, c.Secure, c.Partitioned = http.SameSiteNoneMode, true, true
	}
	return c
}

// isNavigation reports whether a browser is loading a page. It sends Sec-Fetch headers only over TLS and to localhost.
func isNavigation(r *http.Request) bool {
	if r.Method != http.MethodGet || r.Header.Get("Upgrade") != "" {
		return false
	} else if mode := r.Header.Get("Sec-Fetch-Mode"); mode != "" {
		return mode == "navigate"
	}
	return strings.HasPrefix(r.Header.Get("Accept"), "text/html")
}

// isForeign reports whether a page of another origin had the browser make a request. Previews are
// one site, so SameSite does not keep one's page from sending the cookie of another.
func (t target) isForeign(h http.Header) bool {
	if site := h.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	} else if origin := h.Get("Origin"); origin != "" {
		return origin != t.origin()
	}
	referer := h.Get("Referer")
	return referer != "" && !strings.HasPrefix(referer, t.origin()+"/")
}

// dropCredentials takes what is Paddock's out of a request's header.
func dropCredentials(h http.Header) {
	h.Del(tokenHeader)
	h.Del(trafficHeader)
	cookies, _ := cutCookies(h)
	for name, values := range h {
		if h[name] = slices.DeleteFunc(values, holdsCredential); len(h[name]) == 0 {
			delete(h, name)
		}
	}
	if h.Del("Cookie"); cookies != "" {
		h.Set("Cookie", cookies)
	}
}

func holdsCredential(value string) bool {
	if words := strings.Fields(value); len(words) == 2 && strings.EqualFold(words[0], "Basic") {
		plain, _ := base64.StdEncoding.DecodeString(words[1]) // what it can decode will do
		value += " " + string(plain)
	}
	return credentialForm.MatchString(value) || credentialForm.MatchString(unescaped(value))
}
