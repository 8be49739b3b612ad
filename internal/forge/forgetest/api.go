package forgetest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"slices"
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/environment/settings"
)

const (
	repositoryID = 1
	forkID       = 2
)

// route answers with JSON, or for nil with 404.
type route func(w http.ResponseWriter, r *http.Request) any

func (f *Forge) handler(git string) http.Handler {
	mux := http.NewServeMux()
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + f.dir, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1"}}
	mux.HandleFunc("/"+Path+".git/", func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user == "" || password != f.Token {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})
	routes := f.gitHubRoutes()
	if f.config.Kind == settings.GitLab {
		routes = f.gitLabRoutes()
	}
	for pattern, answer := range routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { f.serve(w, r, answer) })
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		intercept := f.intercept
		f.mu.Unlock()
		if intercept != nil {
			intercept(w, r, mux)
		} else {
			mux.ServeHTTP(w, r)
		}
	})
}

func (f *Forge) serve(w http.ResponseWriter, r *http.Request, answer route) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var reply any = object{"message": "Bad credentials"}
	status := http.StatusUnauthorized
	if r.Header.Get("Authorization") == "Bearer "+f.Token || f.config.Kind == settings.GitLab && r.Header.Get("Private-Token") == f.Token {
		if status, reply = http.StatusOK, answer(w, r); reply == nil {
			status, reply = http.StatusNotFound, object{"message": "Not Found"}
		} else if r.Method == http.MethodPost {
			status = http.StatusCreated
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // the caller may have left
}

func (f *Forge) gitHubRoutes() map[string]route {
	const repo = " /api/v3/repos/" + Path
	return map[string]route{
		"GET /api/v3/user":                       func(http.ResponseWriter, *http.Request) any { return gitHubUser(Bot) },
		"GET" + repo:                             func(http.ResponseWriter, *http.Request) any { return object{"id": repositoryID} },
		"GET" + repo + "/pulls/{pull}":           f.getPull(f.gitHubPull),
		"GET" + repo + "/branches/{branch}":      f.getBranch("sha"),
		"GET" + repo + "/issues/{pull}/comments": f.listComments, "POST" + repo + "/issues/{pull}/comments": f.postComment,
		"PATCH" + repo + "/issues/comments/{id}": f.putComment,
		"GET" + repo + "/collaborators/{login}/permission": func(_ http.ResponseWriter, r *http.Request) any {
			login := r.PathValue("login")
			if userID(login) == 0 {
				return nil
			}
			return object{"user": gitHubUser(login), "permission": map[string]string{Bot: "write", Writer: "write", Maintainer: "admin", Reader: "read", Stranger: "none"}[login]}
		},
	}
}

func (f *Forge) gitLabRoutes() map[string]route {
	const repo, notes = " /api/v4/projects/team%2Fshop", "/merge_requests/{pull}/notes"
	return map[string]route{
		"GET /api/v4/user": func(http.ResponseWriter, *http.Request) any { return gitLabUser(Bot) },
		"GET" + repo: func(http.ResponseWriter, *http.Request) any {
			return object{"id": repositoryID, "visibility": map[bool]string{true: "public", false: "private"}[f.public]}
		},
		"GET" + repo + "/merge_requests/{pull}":        f.getPull(gitLabPull),
		"GET" + repo + "/repository/branches/{branch}": f.getBranch("id"),
		"GET" + repo + notes:                           f.listComments, "POST" + repo + notes: f.postComment, "PUT" + repo + notes + "/{id}": f.putComment,
		"GET" + repo + "/members/all/{id}": func(_ http.ResponseWriter, r *http.Request) any {
			for login, level := range map[string]int{Bot: 30, Writer: 30, Maintainer: 40, Reader: 20} {
				if userID(login) == number(r, "id") {
					return object{"id": userID(login), "username": login, "state": "active", "access_level": level}
				}
			}
			return nil
		},
	}
}

func number(r *http.Request, name string) int {
	n, _ := strconv.Atoi(r.PathValue(name)) // nothing has the number 0
	return n
}

func gitHubUser(login string) object { return object{"id": userID(login), "login": login} }
func gitLabUser(login string) object { return object{"id": userID(login), "username": login} }

func (f *Forge) gitHubPull(p *Pull) object {
	state, labels, source := "open", []object{}, object{"id": repositoryID}
	if p.Closed {
		state = "closed"
	}
	if p.ForkDeleted {
		source = nil
	} else if p.Fork {
		source = object{"id": forkID}
	}
	for _, name := range p.Labels {
		labels = append(labels, object{"name": name})
	}
	return object{"id": 900 + p.Number, "number": p.Number, "state": state, "draft": p.Draft, "user": gitHubUser(p.Author), "labels": labels, "updated_at": p.updatedAt,
		"head": object{"ref": p.Branch, "sha": p.Commit, "repo": source}, "base": object{"ref": p.Base, "repo": object{"id": repositoryID, "private": !f.public}}}
}

func gitLabPull(p *Pull) object {
	o := object{"id": 900 + p.Number, "iid": p.Number, "state": "opened", "draft": p.Draft, "author": gitLabUser(p.Author), "labels": p.Labels, "updated_at": p.updatedAt,
		"sha": p.Commit, "source_branch": p.Branch, "target_branch": p.Base, "source_project_id": repositoryID, "target_project_id": repositoryID}
	if p.Closed {
		o["state"] = "closed"
	}
	if p.ForkDeleted {
		o["source_project_id"] = nil
	} else if p.Fork {
		o["source_project_id"] = forkID
	}
	return o
}

func (f *Forge) comment(c Comment) object {
	o := object{"id": c.ID, "body": c.Body, "created_at": c.createdAt, "updated_at": c.updatedAt}
	if f.config.Kind == settings.GitHub {
		o["user"] = gitHubUser(c.Author)
	} else {
		o["author"], o["system"] = gitLabUser(c.Author), false
	}
	return o
}

func (f *Forge) hasPull(r *http.Request) bool {
	return number(r, "pull") >= 1 && number(r, "pull") <= len(f.pulls)
}

func (f *Forge) getPull(describe func(*Pull) object) route {
	return func(_ http.ResponseWriter, r *http.Request) any {
		if !f.hasPull(r) {
			return nil
		}
		return describe(f.pulls[number(r, "pull")-1])
	}
}

func (f *Forge) getBranch(key string) route {
	return func(_ http.ResponseWriter, r *http.Request) any {
		if commit := f.branches[r.PathValue("branch")]; commit != "" {
			return object{"name": r.PathValue("branch"), "commit": object{key: commit}}
		}
		return nil
	}
}

func (f *Forge) listComments(w http.ResponseWriter, r *http.Request) any {
	if !f.hasPull(r) {
		return nil
	}
	all := []object{}
	for _, c := range f.comments {
		if c.Pull == number(r, "pull") {
			all = append(all, f.comment(c))
		}
	}
	query := r.URL.Query()
	if f.config.Kind == settings.GitLab && query.Get("sort") != "asc" {
		slices.Reverse(all)
	}
	page, _ := strconv.Atoi(query.Get("page"))     // the default is below
	size, _ := strconv.Atoi(query.Get("per_page")) // likewise
	page, size = max(page, 1), min(max(size, 20), 100)
	if more := page*size < len(all); more && f.config.Kind == settings.GitLab {
		w.Header().Set("X-Next-Page", fmt.Sprint(page+1))
	} else if more {
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?per_page=%d&page=%d>; rel="next"`, r.Host, r.URL.Path, size, page+1))
	}
	return all[min((page-1)*size, len(all)):min(page*size, len(all))]
}

func textOf(r *http.Request) string {
	var in struct{ Body string }
	if r.Header.Get("Content-Type") != "application/json" || json.NewDecoder(r.Body).Decode(&in) != nil {
		return ""
	}
	return in.Body
}

func (f *Forge) postComment(_ http.ResponseWriter, r *http.Request) any {
	if text := textOf(r); text != "" && f.hasPull(r) {
		return f.comment(f.add(number(r, "pull"), Bot, text))
	}
	return nil
}

func (f *Forge) putComment(_ http.ResponseWriter, r *http.Request) any {
	if c, found := f.edit(int64(number(r, "id")), textOf(r)); found {
		return f.comment(c)
	}
	return nil
}
