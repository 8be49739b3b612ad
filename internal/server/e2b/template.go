package e2b

import (
	"context"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// interpreterTemplate is what the code interpreter's SDK asks for.
const interpreterTemplate = "code-interpreter-v1"

// fromTemplate fills in what a request starts from.
func (s *Server) fromTemplate(ctx context.Context, templateID string, req *sandbox.Request) error {
	if req.Template = templateID; templateID == interpreterTemplate {
		if _, err := s.Manager.Template(ctx, "", templateID); err != nil {
			req.Template = sandbox.BaseTemplate
		}
	}
	return nil
}

// templateOf returns the id and the name of a sandbox's template.
func (s *Server) templateOf(box sandbox.Sandbox) (id, alias string) {
	return box.Template, box.Template
}
