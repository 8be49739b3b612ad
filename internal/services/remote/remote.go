// Package remote has a daemon read Compose files, for a program that is to start quickly and so cannot link compose-go.
package remote

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

const (
	// Each round supplies at least one of the 256 files and 256 variables that a project may have.
	maxRounds    = 513
	maxFileBytes = sandbox.MiB
	maxBytes     = 4 * sandbox.MiB
)

// Load is compose.Load by way of the daemon, which is sent only the files and variables that it asks for and that r gives.
func Load(ctx context.Context, c *client.Client, r services.Request) (project services.Project, err error) {
	request := client.ComposeRequest{Files: r.Files, LocalFolder: r.LocalFolder, Contents: make(map[string][]byte), Env: make(map[string]string)}
	var size int64
	for range maxRounds {
		reply, err := c.ReadCompose(ctx, request)
		if e, ok := errors.AsType[*client.Error](err); ok && e.Code == client.CodeInvalid {
			return project, sandbox.Errorf(sandbox.Invalid, "%s", e.Detail)
		} else if err != nil {
			return project, err
		} else if len(reply.NeedFiles)+len(reply.NeedEnv) == 0 {
			err := json.Unmarshal(reply.Project, &project)
			return project, err
		}
		for _, name := range reply.NeedFiles {
			if !fs.ValidPath(name) {
				return project, sandbox.Errorf(sandbox.Refused, "the daemon asked for %.200q, which is outside the code; tell its operator", name)
			}
			data, err := r.Read(name, maxFileBytes)
			switch size += int64(len(data)); {
			case errors.Is(err, fs.ErrNotExist):
				request.Absent = append(request.Absent, name)
			case err != nil:
				return project, sandbox.Errorf(sandbox.Invalid, "%s: %v; it must be a file of up to %s", name, err, sandbox.FormatSize(maxFileBytes))
			case size > maxBytes:
				return project, sandbox.Errorf(sandbox.Invalid, "%s: the project has more than %s in its files; make it smaller", name, sandbox.FormatSize(maxBytes))
			default:
				request.Contents[name] = append([]byte{}, data...) // nil would be sent as null
			}
		}
		for _, name := range reply.NeedEnv {
			if value, ok := lookup(r, name); ok {
				request.Env[name] = value
			} else {
				request.Unset = append(request.Unset, name)
			}
		}
	}
	return project, sandbox.Errorf(sandbox.Unavailable, "the daemon kept asking for more of the Compose project; check that it is of this version")
}

func lookup(r services.Request, name string) (string, bool) {
	if r.LookupEnv == nil {
		return "", false
	}
	return r.LookupEnv(name)
}
