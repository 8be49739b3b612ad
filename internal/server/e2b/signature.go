package e2b

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

var errSignature = sandbox.Errorf(sandbox.Unauthenticated, "the signature is not one for this call, or its sandbox has ended; make the URL again")

// byTokenOrSignature admits a signed URL. It names no sandbox, so its signature is tried against each one's tokens.
func (s *Server) byTokenOrSignature(r *http.Request) (context.Context, func(), error) {
	query := r.URL.Query()
	if !query.Has("signature") {
		return s.byToken(r)
	}
	text, known := strings.CutPrefix(query.Get("signature"), "v1_")
	signature, err := base64.RawStdEncoding.DecodeString(text)
	path, user := query.Get("path"), query.Get("username")
	// With a colon in the user, one signature would do for another path and operation.
	if !known || err != nil || len(signature) != sha256.Size || len(path)+len(user) > sandbox.MaxPathBytes+256 || strings.Contains(user, ":") {
		return nil, nil, errSignature
	}
	operation := map[bool]string{true: "write", false: "read"}[r.Method == http.MethodPost]
	before, after := path+":"+operation+":"+user+":", ""
	if query.Has("signature_expiration") {
		expiry, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
		if err != nil {
			return nil, nil, errSignature
		} else if expiry < time.Now().Unix() {
			return nil, nil, sandbox.Errorf(sandbox.Unauthenticated, "signature is already expired")
		}
		after = ":" + strconv.FormatInt(expiry, 10)
	}
	select {
	case s.searching <- struct{}{}:
	case <-r.Context().Done():
		return nil, nil, errSignature
	}
	id, token, found := s.Manager.FindToken(r.Context(), func(token string) bool {
		sum := sha256.Sum256([]byte(before + token + after))
		return subtle.ConstantTimeCompare(sum[:], signature) == 1
	})
	if <-s.searching; !found {
		return nil, nil, errSignature
	}
	return s.Manager.EnterWith(r.Context(), id, sandbox.ForCalls, token)
}
