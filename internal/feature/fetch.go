package feature

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/devcontainer"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	installScript = "install.sh"
	maxRedirects  = 10
)

// content is a Feature apart from its options.
type content struct {
	devcontainer.FeatureRef
	metadata
	// digest is the same for two with the same files. A local one has its path.
	digest string
	// tarball is a host path, unless it is local.
	tarball string
}

func (r *resolver) fetch(ctx context.Context, id string) (*content, error) {
	ref, err := devcontainer.ParseFeatureID(id, r.Dir)
	if err != nil {
		return nil, err
	}
	c, pinned := &content{FeatureRef: ref}, r.locked[strings.ToLower(id)]
	switch ref.Origin {
	case devcontainer.InCode:
		return c, r.local(c)
	case devcontainer.AtURL:
		err = r.download(ctx, c, pinned)
	default:
		err = r.pull(ctx, c, id, pinned)
	}
	if err != nil {
		return nil, err
	}
	data, err := metadataIn(c.tarball)
	if err != nil {
		return nil, err
	}
	c.metadata, err = parseMetadata(metadataFile, data)
	return c, err
}

func (t Tools) local(c *content) error {
	name := path.Join(c.Resource, metadataFile)
	data, err := t.Files.Read(name, maxMetadataBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return sandbox.Errorf(sandbox.Invalid, "the code has no file %.200q; give the Feature's directory, from that of devcontainer.json", name)
	} else if err != nil {
		return err
	}
	if names, err := t.Files.List(c.Resource); err != nil {
		return err
	} else if !slices.Contains(names, installScript) {
		return sandbox.Errorf(sandbox.Invalid, "the code has no file %.200q; add it", path.Join(c.Resource, installScript))
	}
	c.digest = "./" + c.Resource
	c.metadata, err = parseMetadata(name, data)
	return err
}

func (t Tools) pull(ctx context.Context, c *content, id, pinned string) error {
	if !strings.Contains(id, "/") {
		t.notice("Feature %.200s is an old name, and stands for %s", id, c.Resource+c.Version)
	}
	name := c.Resource + c.Version
	if pinned != "" && !strings.HasPrefix(c.Version, "@") {
		name = c.Resource + "@" + pinned
	}
	artifact, err := t.Builder.Lease.PullArtifact(ctx, name, t.Builder.Remote)
	c.digest, c.tarball = artifact.Digest, artifact.Blob
	return err
}

// download keeps a tarball as a step of the project's, as ADD does with a URL.
func (t Tools) download(ctx context.Context, c *content, pinned string) error {
	lease, key := t.Builder.Lease, fmt.Sprintf("feature %q %q %q", t.Builder.Salt, c.Resource, pinned)
	if digest, layers, ok := lease.Step(key); ok && len(layers) == 1 && !t.Builder.Fresh {
		c.digest, c.tarball = string(digest), lease.LayerPath(layers[0].DiffID)
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Resource, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept-Encoding", "identity") // a lock file has the digest of what is stored
	sandbox.Report(ctx, sandbox.Progress{Text: "downloading Feature " + request.URL.Redacted()})
	web := *t.Builder.Web
	web.CheckRedirect = staysOnHTTPS
	response, err := web.Do(request)
	if err != nil {
		return interrupted(ctx, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return sandbox.Errorf(sandbox.Invalid, "the server answered %d; check the URL, which must need no login", response.StatusCode)
	}
	layer, err := lease.AddLayer(ctx, func(w io.Writer) error {
		sum := sha256.New()
		tarball, err := decompress(io.TeeReader(&bounded{response.Body, maxBytes}, sum))
		if err == nil {
			_, err = io.Copy(w, tarball)
		}
		if err != nil {
			return interrupted(ctx, err)
		}
		if c.digest = fmt.Sprintf("sha256:%x", sum.Sum(nil)); pinned != "" && c.digest != pinned {
			return sandbox.Errorf(sandbox.Refused, "its digest is %s, and the lock file has %.100q; update the lock file if the change is expected", c.digest, pinned)
		}
		return nil
	})
	if err != nil {
		return err
	}
	c.tarball = lease.LayerPath(layer.DiffID)
	if _, err := metadataIn(c.tarball); err != nil { // an error page must not be remembered
		return err
	}
	return lease.PutStep(key, []byte(c.digest), layer)
}

func staysOnHTTPS(next *http.Request, before []*http.Request) error {
	if next.URL.Scheme != "https" {
		return sandbox.Errorf(sandbox.Refused, "the server redirected to plain http; give a URL that stays on https")
	} else if len(before) >= maxRedirects {
		return fmt.Errorf("it was redirected %d times", maxRedirects)
	}
	return nil
}

func interrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil || sandbox.CodeOf(err) != sandbox.Internal {
		return err
	}
	return sandbox.Errorf(sandbox.Unavailable, "the download failed: %.300s; check the URL and the egress rules, then try again", sandbox.Plain(err.Error()))
}
