package client

import (
	"context"
	"encoding/json"
	"net/http"
)

// ComposeRequest has Compose files, and all else that the daemon may read for them.
type ComposeRequest struct {
	Files       []string          `json:"files" minItems:"1" maxItems:"256" doc:"The Compose files, as paths from the top of the code. Each is laid over those before it."`
	Contents    map[string][]byte `json:"contents,omitempty" doc:"Files by their paths from the top of the code."`
	Absent      []string          `json:"absent,omitempty" maxItems:"1024" doc:"Paths at which the code has no file."`
	Env         map[string]string `json:"env,omitempty" doc:"The caller's variables."`
	Unset       []string          `json:"unset,omitempty" maxItems:"1024" doc:"Variables that the caller lacks or withholds."`
	LocalFolder string            `json:"local_folder,omitempty" maxLength:"4096" doc:"Where the top of the code is on the caller's machine. It is never opened."`
}

// ComposeReply has either the project or what is still needed to read it.
type ComposeReply struct {
	NeedFiles []string        `json:"need_files,omitempty" doc:"Call again with each of these in contents or absent."`
	NeedEnv   []string        `json:"need_env,omitempty" doc:"Call again with each of these in env or unset."`
	Project   json.RawMessage `json:"project,omitempty" doc:"The name, services and findings. Only the findings' form is stable."`
}

// ReadCompose has the daemon merge and check Compose files. It makes and keeps nothing.
func (c *Client) ReadCompose(ctx context.Context, request ComposeRequest) (ComposeReply, error) {
	return call[ComposeReply](ctx, c, http.MethodPost, route(nil, "compose"), request)
}
