package preview

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
)

const (
	secretBytes = 32
	// tokenPattern has the link's id, its expiry and the signature, after a prefix by which a scanner for secrets can know it.
	tokenPattern = `pdl_([a-z0-9]{12})_([0-9]{1,12})_[0-9a-f]{32}`
)

var tokenForm = regexp.MustCompile("^" + tokenPattern + "$")

// sign makes a token. It holds its expiry, so that one whose link is no longer kept can still be told why it fails.
func (s *Links) sign(link string, port int, expiry int64) string {
	mac := hmac.New(sha256.New, s.secret)
	mac.Write(fmt.Appendf(nil, "%s %d %s %d", s.id, port, link, expiry))
	return fmt.Sprintf("pdl_%s_%d_%x", link, expiry, mac.Sum(nil)[:16])
}

func (s *Links) verify(token string, port int) (link string, expiry int64, signed bool) {
	parts := tokenForm.FindStringSubmatch(token)
	if parts == nil {
		return "", 0, false
	}
	expiry, _ = strconv.ParseInt(parts[2], 10, 64) // they are few digits
	return parts[1], expiry, hmac.Equal([]byte(token), []byte(s.sign(parts[1], port, expiry)))
}
