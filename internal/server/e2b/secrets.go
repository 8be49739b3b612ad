package e2b

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

type secretUpdate struct {
	Value    string            `json:"value"`
	Metadata map[string]string `json:"metadata"`
}

type newSecret struct {
	secretUpdate
	Name string `json:"name"`
}

type secretInfo struct {
	SecretID  string            `json:"secretID"`
	Name      string            `json:"name"`
	Version   int               `json:"currentVersion"`
	Metadata  map[string]string `json:"metadata"`
	CreatedAt time.Time         `json:"createdAt"`
	UpdatedAt time.Time         `json:"updatedAt"`
}

// secretInfoOf gives one that is bound to its hosts, and so has no history, its name for an id.
func secretInfoOf(s sandbox.StoredSecret) secretInfo {
	u := cmp.Or(s.Unbound, &sandbox.Unbound{ID: s.Name, Revision: 1, CreatedAt: s.UpdatedAt})
	info := secretInfo{u.ID, s.Name, u.Revision, map[string]string{}, u.CreatedAt, s.UpdatedAt}
	maps.Copy(info.Metadata, u.Metadata)
	return info
}

func (s *Server) addSecrets() {
	s.route("GET /secrets", s.byKey, s.listSecrets)
	control(s, "POST /secrets", http.StatusCreated, func(ctx context.Context, _ *http.Request, in newSecret) (secretInfo, error) {
		secret, err := s.Manager.AddUnboundSecret(ctx, in.Name, in.Value, in.Metadata)
		if sandbox.CodeOf(err) == sandbox.Exhausted { // as at E2B, since waiting does not help
			err = statusError{http.StatusConflict, err}
		}
		return secretInfoOf(secret), err
	})
	control(s, "GET /secrets/{secret}", http.StatusOK, func(ctx context.Context, r *http.Request, _ none) (secretInfo, error) {
		secret, err := s.Manager.Secret(ctx, r.PathValue("secret"))
		return secretInfoOf(secret), err
	})
	control(s, "POST /secrets/{secret}", http.StatusOK, func(ctx context.Context, r *http.Request, in secretUpdate) (secretInfo, error) {
		secret, err := s.Manager.UpdateUnboundSecret(ctx, r.PathValue("secret"), in.Value, in.Metadata)
		return secretInfoOf(secret), err
	})
	control(s, "DELETE /secrets/{secret}", http.StatusNoContent, func(ctx context.Context, r *http.Request, _ none) (none, error) {
		return none{}, s.Manager.RemoveUnboundSecret(ctx, r.PathValue("secret"))
	})
}

func (s *Server) listSecrets(w http.ResponseWriter, r *http.Request) error {
	query, queryErr := readQuery(r, "limit", "nextToken")
	secrets, err := s.Manager.Secrets(r.Context(), "")
	if err = cmp.Or(queryErr, err); err != nil {
		return err
	}
	all := make([]secretInfo, len(secrets))
	for i, secret := range secrets {
		all[i] = secretInfoOf(secret)
	}
	if all, err = page(w, query, all, func(info secretInfo) place { return place{id: info.Name} }, false); err == nil {
		writeJSON(w, http.StatusOK, all)
	}
	return err
}
