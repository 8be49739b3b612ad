package client

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// UploadRequest names code on the client's side, as CreateRequest does on the daemon's.
type UploadRequest struct {
	// Repo is a directory in a git checkout, or a URL to fetch with the user's own git credentials.
	Repo, Ref string
	// Commit, if set, is the one that a URL's Ref is to mean, though it may have moved since.
	Commit string
	// Code is clone, the default, or worktree.
	Code        string
	Carry, Hide []string
	// Label, if set, is the repo that sandboxes then show.
	Label string
}

// Upload is a checkout that the daemon holds. Any number of sandboxes can be created from it.
type Upload struct {
	ID        string             `json:"id"`
	SentBytes int64              `json:"sent_bytes"`
	ExpiresAt time.Time          `json:"expires_at" doc:"No sandbox can be created from it after that."`
	Repos     []UploadRepository `json:"repos,omitempty" doc:"What an upload that builds on it need not send."`
}

// UploadRepository is one repository of an upload.
type UploadRepository struct {
	Within  string   `json:"within" doc:"Where git keeps it: empty for the top one, and modules/NAME for a submodule."`
	Tips    []string `json:"tips"`
	Shallow []string `json:"shallow,omitempty"`
	LFS     []string `json:"lfs,omitempty"`
}

// Upload sends code to the daemon, which need share no files with this machine.
// What the daemon has from the last upload of the same checkout is not sent again. It runs git.
func (c *Client) Upload(ctx context.Context, request UploadRequest) (Upload, error) {
	scratch, err := os.MkdirTemp("", "paddock-upload-")
	if err != nil {
		return Upload{}, err
	}
	defer os.RemoveAll(scratch) //nolint:errcheck // It holds only copies.
	s, err := request.snapshot(ctx, scratch)
	if err != nil {
		return Upload{}, own(err)
	}
	host, _ := os.Hostname() // at worst two machines take turns to send everything
	if sandbox.IsURL(request.Repo) {
		host = ""
	}
	source := fmt.Sprintf("%x", sha256.Sum256([]byte(host+"\x00"+s.Label)))
	s.Label = cmp.Or(request.Label, s.Label)
	base, err := get[Upload](ctx, c, route(nil, "uploads", source))
	if err != nil && CodeOf(err) != CodeNotFound {
		return base, err
	}
	u, err := c.sendParcel(ctx, s, source, base, scratch)
	if base.ID != "" && (CodeOf(err) == CodeNotFound || CodeOf(err) == CodeInvalid) { // the base has gone, or is damaged
		u, err = c.sendParcel(ctx, s, source, Upload{}, scratch)
	}
	return u, err
}

func (r UploadRequest) snapshot(ctx context.Context, scratch string) (checkout.Snapshot, error) {
	code := sandbox.Placement(cmp.Or(r.Code, string(sandbox.PlaceClone)))
	if code != sandbox.PlaceClone && code != sandbox.PlaceWorktree {
		return checkout.Snapshot{}, sandbox.Errorf(sandbox.Invalid, "code %.80q cannot be sent to a daemon; use clone or worktree", code)
	} else if err := cmp.Or(sandbox.ValidateRef(r.Ref), sandbox.ValidateRef(r.Commit), sandbox.ValidateCarry(r.Carry)); err != nil {
		return checkout.Snapshot{}, err
	}
	source, err := checkout.Open(ctx, r.Repo, cmp.Or(r.Commit, r.Ref))
	if err != nil {
		return checkout.Snapshot{}, err
	}
	return source.Snapshot(ctx, checkout.Options{Ref: r.Ref, Clean: code == sandbox.PlaceWorktree, Carry: r.Carry, Hide: r.Hide, Scratch: scratch})
}

func (c *Client) sendParcel(ctx context.Context, s checkout.Snapshot, source string, base Upload, scratch string) (Upload, error) {
	var held []checkout.Held
	for _, r := range base.Repos {
		held = append(held, checkout.Held(r))
	}
	// It is made first, since git may think for longer than the daemon waits.
	parcel, err := os.CreateTemp(scratch, "parcel")
	if err != nil {
		return Upload{}, err
	}
	defer parcel.Close()
	if err := s.Send(ctx, parcel, held, scratch); err != nil {
		return Upload{}, own(err)
	}
	query := url.Values{}
	setIf(query, "base", base.ID)
	return exchange[Upload](ctx, c, http.MethodPost, route(query, "uploads", source), http.Header{"Content-Type": {"application/x-tar"}}, io.NewSectionReader(parcel, 0, math.MaxInt64))
}
