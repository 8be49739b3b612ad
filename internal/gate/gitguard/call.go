// Package gitguard knows the requests with which git fetches from and pushes to one repository over HTTP.
package gitguard

import (
	"net/http"
	"strings"
)

// Call is a kind of request.
type Call int

// The calls.
const (
	None Call = iota
	Fetch
	Push
	LFS
)

// Classify says what a request does to repo, which has no slash around it and no .git.
// target is the path and query as they were sent: no other spelling than git's own counts.
func Classify(repo, method, target string) Call {
	rest, found := strings.CutPrefix(target, "/"+repo)
	if !found {
		return None
	}
	rest = strings.TrimPrefix(rest, ".git")
	switch method + " " + rest {
	case "GET /info/refs?service=git-upload-pack", "GET /info/refs?service=git-receive-pack", "POST /git-upload-pack":
		return Fetch
	case "POST /git-receive-pack":
		return Push
	case "POST /info/lfs/objects/batch", "POST /info/lfs/locks/verify", "POST /info/lfs/verify", "POST /info/lfs/objects/verify":
		return LFS
	}
	for _, objects := range []string{"/info/lfs/objects/", "/gitlab-lfs/objects/"} {
		if object, found := strings.CutPrefix(rest, objects); found && (method == http.MethodGet || method == http.MethodPut) {
			if id, size, _ := strings.Cut(object, "/"); len(id) == 64 && isID(id) && strings.Trim(size, "0123456789") == "" {
				return LFS
			}
		}
	}
	return None
}

func isID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdefABCDEF") == ""
}
