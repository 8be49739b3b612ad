package keyring

import (
	"context"
	"crypto/hmac"
	"fmt"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const tokenPrefix = "pdt_"

// Token returns what stands in for a key in calls about one subject, such as "volume ID". It is the
// same each time, is stored nowhere, and works as long as the key does.
func (r *Ring) Token(keyID, subject string) (string, error) {
	if keyID == "" {
		return "", sandbox.Errorf(sandbox.Unauthenticated, "only a key has tokens; make one with paddock key create")
	}
	signature, err := r.signer.Sign(keyID + " " + subject)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s%s_%x", tokenPrefix, keyID, signature[:16]), nil
}

// EnterWith is Enter for the holder of a token. The caller that it names is the
// key itself, so make no call with the context but those about the subject.
func (r *Ring) EnterWith(ctx context.Context, token, subject string) (_ context.Context, leave func(), _ error) {
	keyID, _, _ := strings.Cut(strings.TrimPrefix(token, tokenPrefix), "_")
	if keyID != "" {
		if right, err := r.Token(keyID, subject); err != nil {
			return nil, nil, err
		} else if hmac.Equal([]byte(token), []byte(right)) {
			return r.EnterAs(ctx, keyID)
		}
	}
	return nil, nil, sandbox.Errorf(sandbox.Unauthenticated, "the token is missing, or was made for something else; connect again with a key")
}
