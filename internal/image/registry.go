package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxTries is how often in a row something is tried to no effect.
const maxTries = 5

// Remote is how one caller reaches registries.
type Remote struct {
	// Transport carries all traffic, that to token servers and after redirects too. It must be set.
	Transport http.RoundTripper
	// Login is given a host, or docker.io. It returns false if the caller has not been asked about that registry;
	// a refusal then has its name in sandbox.Error.Registry.
	Login func(registry string) (sandbox.Login, bool)
	// Fresh has the registry asked about a name that the project pulled before. An imported or built name is not a registry's, and stays.
	Fresh bool
	// Elsewhere is set if another machine is to pull the image too, so that it needs its Reference.
	Elsewhere bool
	// Trusted is set if the image may run on the host's kernel.
	Trusted bool
	// Host is recorded with a name that a pull makes.
	Host sandbox.HostUse
	// May, if set, is asked before a name is reused. If it refuses, a pulled name is pulled again, and any other fails.
	May func(sandbox.HostUse) error
}

func (r Remote) may(n Name) error {
	if r.Trusted && n.Untrusted {
		return sandbox.Refused.At("image", "the image %s was supplied by a key that cannot claim trust; leave out --trusted, or remove the image with paddock template rm", n.Name)
	} else if r.May == nil {
		return nil
	}
	return r.May(n.Host)
}

// repository is a session with one repository of a registry. go-containerregistry does the logging in. The requests are
// made here, since it can neither resume a download that an earlier process began nor take a lower limit on a manifest.
type repository struct {
	store  *Store
	ref    reference.Named
	base   string
	client *http.Client
	// asked is set if the caller has had the chance to give a login, and anonymous if there is none.
	asked, anonymous bool
}

func (s *Store) connect(ctx context.Context, ref reference.Named, r Remote) (*repository, error) {
	if r.Transport == nil {
		return nil, sandbox.Errorf(sandbox.NotFound, "the project does not have it, and no registry can be reached from here; import it")
	}
	repo := &repository{store: s, ref: ref, asked: true}
	var login sandbox.Login
	if r.Login != nil {
		login, repo.asked = r.Login(reference.Domain(ref))
	}
	auth := authn.Anonymous
	if repo.anonymous = login == (sandbox.Login{}); !repo.anonymous {
		auth = authn.FromConfig(authn.AuthConfig{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken})
	}
	var options []name.Option
	local := isLoopback(reference.Domain(ref))
	if local {
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(reference.Domain(ref), options...)
	if err != nil {
		return nil, sandbox.Errorf(sandbox.Invalid, "%v; correct the image's name", err)
	}
	repo.base = "https://" + registry.RegistryStr() + "/v2/" + reference.Path(ref) // the transport turns to http if the registry has only that
	guarded := guard{next: r.Transport, local: local, silence: s.limits.silence}
	scopes := []string{"repository:" + reference.Path(ref) + ":" + transport.PullScope}
	return repo, repo.retry(ctx, func(ctx context.Context) error {
		authorized, err := transport.NewWithContext(ctx, registry, auth, guarded, scopes)
		repo.client = &http.Client{Transport: authorized}
		return err
	})
}

// retry is for small requests, each of which it gives a deadline, so that a registry cannot drag one out.
func (r *repository) retry(ctx context.Context, try func(context.Context) error) error {
	for failures := 1; ; failures++ {
		brief, cancel := context.WithTimeout(ctx, 2*r.store.limits.silence)
		err := try(brief)
		cancel()
		if err == nil {
			return nil
		}
		if !isPassing(err) || failures == maxTries || r.store.pause(ctx, failures) != nil {
			return r.explain(ctx, err)
		}
	}
}

func isPassing(err error) bool {
	if _, ours := errors.AsType[*sandbox.Error](err); ours {
		return false
	}
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return refusal.StatusCode >= http.StatusInternalServerError || refusal.StatusCode == http.StatusTooManyRequests || refusal.StatusCode == http.StatusRequestTimeout
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// pause waits after so many failures in a row. The second try comes at once.
func (s *Store) pause(ctx context.Context, failures int) error {
	if failures > 1 {
		select {
		case <-time.After(s.limits.backoff << (failures - 2)):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// explain turns the failure of a request into an error for the user.
func (r *repository) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if ours, ok := errors.AsType[*sandbox.Error](err); ok {
		return ours
	}
	host := reference.Domain(r.ref)
	refusal, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return sandbox.Errorf(sandbox.Unavailable, "%s cannot be reached (%.400s); check the name and the network, and retry", host, sandbox.Plain(withoutURL(err).Error()))
	}
	said := fmt.Sprintf("%d %s", refusal.StatusCode, http.StatusText(refusal.StatusCode))
	if len(refusal.Errors) > 0 {
		said = fmt.Sprintf("%d, %.300s", refusal.StatusCode, sandbox.Plain(refusal.Errors[0].Message))
	}
	switch refusal.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		e := &sandbox.Error{Code: sandbox.Refused, Message: fmt.Sprintf("%s refused the login, or has no such repository (%s); check the name, and log in again with docker login %s", host, said, host)}
		if r.anonymous {
			e.Message = fmt.Sprintf("%s asks for a login, or has no such repository (%s); check the name, or log in with docker login %s", host, said, host)
		}
		if !r.asked {
			e.Registry = host
		}
		return e
	case http.StatusNotFound:
		return sandbox.Errorf(sandbox.NotFound, "%s does not have it (%s); check the name and the tag", host, said)
	case http.StatusTooManyRequests:
		return sandbox.Errorf(sandbox.Unavailable, "%s is limiting pulls (%s); log in to it, or retry later", host, said)
	}
	return sandbox.Errorf(sandbox.Unavailable, "%s answered %s; retry later", host, said)
}

// withoutURL leaves out the address of a failed request, which after a redirect may have a signature in it.
func withoutURL(err error) error {
	if request, ok := err.(*url.Error); ok { //nolint:errorlint // what wraps one has more to say
		return request.Err
	}
	return err
}

// get returns a response that has the thing asked for, or a part of it.
func (r *repository) get(ctx context.Context, path string, header http.Header) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.base+path, nil)
	if err != nil {
		return nil, err
	}
	req.Header = header
	resp, err := r.client.Do(req)
	if err != nil {
		return nil, err
	}
	if err := transport.CheckError(resp, http.StatusOK, http.StatusPartialContent); err != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

var manifestTypes = strings.Join([]string{string(types.OCIImageIndex), string(types.OCIManifestSchema1), string(types.DockerManifestList), string(types.DockerManifestSchema2)}, ", ")

// read fetches a manifest or a small blob. If id is a digest, it is checked.
func (r *repository) read(ctx context.Context, kind, id string, limit int64) (data []byte, _ error) {
	header := http.Header{}
	if kind == "manifest" {
		header.Set("Accept", manifestTypes)
	}
	err := r.retry(ctx, func(ctx context.Context) error {
		resp, err := r.get(ctx, "/"+kind+"s/"+id, header.Clone())
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		data, err = io.ReadAll(io.LimitReader(resp.Body, limit+1))
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case int64(len(data)) > limit:
		return nil, sandbox.Errorf(sandbox.Invalid, "%s %s has more than %s; give the image fewer labels and annotations", kind, id, sandbox.FormatSize(limit))
	case isDigest(id) && digestOf(data) != id:
		return nil, corrupt("%s %s does not match its digest", kind, short(id))
	}
	return data, nil
}

func (r *repository) manifest(ctx context.Context) (manifest, error) {
	fetch := func(id string) ([]byte, error) { return r.read(ctx, "manifest", id, maxManifest) }
	var id string
	switch ref := r.ref.(type) {
	case reference.Digested:
		id = ref.Digest().String()
	case reference.Tagged:
		id = ref.Tag()
	}
	raw, err := fetch(id)
	if err != nil {
		return manifest{}, err
	}
	return resolve(raw, fetch)
}
