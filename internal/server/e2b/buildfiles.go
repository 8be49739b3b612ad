package e2b

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// uploadLinkLife is for how long an upload can be begun.
const uploadLinkLife = time.Hour

var hashPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

type uploadOffer struct {
	Present bool   `json:"present"`
	URL     string `json:"url"`
}

// uploadSubject is what a link's token is for.
func uploadSubject(r *http.Request, expires string) string {
	return fmt.Sprintf("upload %q %q %q", r.PathValue("template"), r.PathValue("hash"), expires)
}

// offerUpload gives a link even for files that are present, since the caller may ask to send them again.
func (s *Server) offerUpload(ctx context.Context, r *http.Request, _ none) (offer uploadOffer, err error) {
	if hash := r.PathValue("hash"); !hashPattern.MatchString(hash) {
		return offer, sandbox.Errorf(sandbox.Invalid, "%.80q is not a hash of files; give 64 hexadecimal digits in lower case", hash)
	} else if offer.Present, err = s.Manager.HasBuildFiles(ctx, seriesOf(r), hash); err != nil {
		return offer, err
	}
	expires := strconv.FormatInt(time.Now().Add(uploadLinkLife).Unix(), 10)
	token, err := s.Manager.Keys.Token(access.From(ctx).KeyID, uploadSubject(r, expires))
	// The headers are the caller's own, and mislead nobody else.
	link := url.URL{Scheme: "http", Host: r.Host, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: url.Values{"expires": {expires}, "token": {token}}.Encode()}
	if r.TLS != nil || strings.HasPrefix(r.Header.Get("X-Forwarded-Proto"), "https") {
		link.Scheme = "https"
	}
	offer.URL = link.String()
	return offer, err
}

// byUploadLink admits the upload that a link was made for. The SDKs send no key with it.
func (s *Server) byUploadLink(r *http.Request) (context.Context, func(), error) {
	query := r.URL.Query()
	if expires, err := strconv.ParseInt(query.Get("expires"), 10, 64); err != nil || expires < time.Now().Unix() {
		return nil, nil, sandbox.Errorf(sandbox.Unauthenticated, "the link for this upload has expired, or is not one; build again")
	}
	return s.Manager.Keys.EnterWith(r.Context(), query.Get("token"), uploadSubject(r, query.Get("expires")))
}
