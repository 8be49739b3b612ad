package api

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"path"
	"slices"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/compose"
	"github.com/paddock-sandbox/paddock/internal/services"
)

func (s *server) addCompose() {
	query(s, operation("read-compose", http.MethodPost, "/v1/compose", manage, "Merge and check Compose files"),
		func(ctx context.Context, in *struct{ Body client.ComposeRequest }) (client.ComposeReply, error) {
			if err := access.From(ctx).Need(access.Manage); err != nil {
				return client.ComposeReply{}, err
			}
			return readCompose(ctx, in.Body)
		})
}

// readCompose takes what the request does not mention for absent, so as to learn of as much as it can in one round.
func readCompose(ctx context.Context, r client.ComposeRequest) (reply client.ComposeReply, err error) {
	project, err := compose.Load(ctx, services.Request{Files: r.Files, LocalFolder: r.LocalFolder,
		Read: func(name string, limit int64) ([]byte, error) {
			data, ok := r.Contents[name]
			switch {
			case int64(len(data)) > limit:
				return nil, errors.New("it is too large")
			case ok:
				return data, nil
			case !slices.Contains(r.Absent, name) && !slices.Contains(reply.NeedFiles, name):
				reply.NeedFiles = append(reply.NeedFiles, name)
			}
			return nil, fs.ErrNotExist
		},
		LookupEnv: func(name string) (string, bool) {
			value, ok := r.Env[name]
			if !ok && !slices.Contains(reply.NeedEnv, name) && !slices.Contains(r.Unset, name) {
				reply.NeedEnv = append(reply.NeedEnv, name)
			}
			return value, ok
		}})
	switch {
	case slices.ContainsFunc(reply.NeedFiles, func(name string) bool { return path.Base(name) == ".env" }):
		return client.ComposeReply{NeedFiles: reply.NeedFiles}, nil // it may have the variables, which then need not be sent
	case len(reply.NeedFiles)+len(reply.NeedEnv) > 0:
		return reply, nil // an error may have come of the lack
	case err == nil:
		reply.Project, err = json.Marshal(project)
	}
	return reply, err
}
