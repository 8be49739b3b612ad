package api

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// InProject is the parameter of every route about stored secrets.
type InProject struct {
	Project string `query:"project" doc:"For the host's user. The default is the caller's own."`
}

// SecretPath is the parameters of every route about one stored secret.
type SecretPath struct {
	InProject
	Name string `path:"name"`
}

func (s *server) addSecrets() {
	const one = "/v1/secrets/{name}"
	query(s, operation("list-secrets", http.MethodGet, "/v1/secrets", read, "List a project's stored secrets, without their values"),
		func(ctx context.Context, in *InProject) ([]client.Secret, error) {
			list, err := s.Manager.Secrets(ctx, in.Project)
			return convertAll(list, wireSecret), err
		})
	type setInput struct {
		SecretPath
		Body client.SetSecretRequest
	}
	query(s, operation("set-secret", http.MethodPut, one, manage, "Store a secret, bound to its hosts"),
		func(ctx context.Context, in *setInput) (client.Secret, error) {
			stored, err := s.Manager.SetSecret(ctx, in.Project, in.Name, in.Body.Hosts, in.Body.Value)
			return wireSecret(stored), err
		})
	act(s, operation("remove-secret", http.MethodDelete, one, manage, "Delete a stored secret, and take it from the sandboxes that use it"),
		func(ctx context.Context, in *SecretPath) error {
			return s.Manager.RemoveSecret(ctx, in.Project, in.Name)
		})
}

func wireSecret(s sandbox.StoredSecret) client.Secret {
	return client.Secret{Name: s.Name, Project: s.Project, Hosts: s.Hosts, UpdatedAt: s.UpdatedAt}
}

func secretOf(s client.SecretRequest) sandbox.Secret {
	return sandbox.Secret{Name: s.Name, Host: s.Host, Value: s.Value}
}

func wireSandboxSecret(s sandbox.Secret) client.SandboxSecret {
	return client.SandboxSecret{Name: s.Name, Host: s.Host, Placeholder: s.Placeholder, Stored: s.Stored}
}
