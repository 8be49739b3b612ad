package forgetest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment/settings"
)

type object = map[string]any

// Delivery is what a forge sends to a webhook.
type Delivery struct {
	Header http.Header
	Body   []byte
}

// Read returns the body.
func (d Delivery) Read() ([]byte, error) { return d.Body, nil }

// Send posts it, and returns the answer.
func (d Delivery) Send(ctx context.Context, c *http.Client, url string) (status int, answer string, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(d.Body))
	if err != nil {
		return 0, "", err
	}
	request.Header = d.Header.Clone()
	response, err := c.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// Sign makes a delivery of any body. event is the value of X-GitHub-Event or X-Gitlab-Event.
func (f *Forge) Sign(event string, body []byte) Delivery {
	h, id := http.Header{"Content-Type": {"application/json"}}, rand.Text()
	sum := func(key []byte, prefix string) []byte {
		mac := hmac.New(sha256.New, key)
		mac.Write(append([]byte(prefix), body...))
		return mac.Sum(nil)
	}
	switch {
	case f.config.Kind == settings.GitHub:
		h.Set("X-GitHub-Event", event)
		h.Set("X-GitHub-Delivery", id)
		h.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", sum([]byte(f.Secret), "")))
	case f.config.PlainToken:
		h.Set("X-Gitlab-Event", event)
		h.Set("X-Gitlab-Token", f.Secret)
	default:
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(f.Secret, "whsec_"))
		f.must(err)
		now := fmt.Sprint(time.Now().Unix())
		h.Set("X-Gitlab-Event", event)
		h.Set("Webhook-Id", id)
		h.Set("Webhook-Timestamp", now)
		h.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(sum(key, id+"."+now+".")))
	}
	return Delivery{h, body}
}

func (f *Forge) deliver(event string, payload object) Delivery {
	if f.config.Kind == settings.GitHub {
		payload["repository"] = object{"id": repositoryID, "full_name": Path}
	} else {
		payload["project"] = object{"id": repositoryID, "path_with_namespace": Path}
	}
	body, err := json.Marshal(payload)
	f.must(err)
	return f.Sign(event, body)
}

func (f *Forge) pullEvent(p *Pull, onGitHub, onGitLab string) Delivery {
	p.updatedAt = f.tick()
	if f.config.Kind == settings.GitHub {
		return f.deliver("pull_request", object{"action": onGitHub, "number": p.Number, "pull_request": f.gitHubPull(p)})
	}
	return f.deliver("Merge Request Hook", object{"object_kind": "merge_request", "object_attributes": object{
		"id": 900 + p.Number, "iid": p.Number, "action": onGitLab, "last_commit": object{"id": p.Commit}, "updated_at": p.updatedAt.Format("2006-01-02 15:04:05 UTC")}})
}

func (f *Forge) pushEvent(branch string) Delivery {
	payload := object{"ref": "refs/heads/" + branch, "after": cmp.Or(f.branches[branch], strings.Repeat("0", 40))}
	if f.config.Kind == settings.GitHub {
		return f.deliver("push", payload)
	}
	payload["object_kind"] = "push"
	return f.deliver("Push Hook", payload)
}

func (f *Forge) commentEvent(c Comment, onGitHub, onGitLab string) Delivery {
	if f.config.Kind == settings.GitHub {
		return f.deliver("issue_comment", object{"action": onGitHub, "comment": f.comment(c), "issue": object{"number": c.Pull, "pull_request": object{"merged_at": nil}}})
	}
	return f.deliver("Note Hook", object{"object_kind": "note", "merge_request": object{"id": 900 + c.Pull, "iid": c.Pull},
		"object_attributes": object{"id": c.ID, "note": c.Body, "author_id": userID(c.Author), "action": onGitLab}})
}
