package e2b

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/distribution/reference"

	"github.com/paddock-sandbox/paddock/internal/blueprint"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// baseImage is the SDKs' default, for which Paddock's base stands in.
const baseImage = "e2bdev/base:latest"

type buildStart struct {
	FromImage    string         `json:"fromImage"`
	Registry     *imageRegistry `json:"fromImageRegistry"`
	FromTemplate string         `json:"fromTemplate"`
	Steps        []buildStep    `json:"steps"`
	StartCmd     string         `json:"startCmd"`
	ReadyCmd     string         `json:"readyCmd"`
	Force        bool           `json:"force"`
}

type imageRegistry struct {
	Type           string `json:"type"`
	Username       string `json:"username"`
	Password       string `json:"password"`
	ServiceAccount string `json:"serviceAccountJson"`
	// These are read only so that the refusal names the method.
	AWSKeyID  string `json:"awsAccessKeyId"`
	AWSSecret string `json:"awsSecretAccessKey"`
	AWSRegion string `json:"awsRegion"`
}

type buildStep struct {
	Type      string   `json:"type"`
	Args      []string `json:"args"`
	FilesHash string   `json:"filesHash"`
	Force     bool     `json:"force"`
	// The SDK has acted on these before it sends them.
	ForceUpload     bool `json:"forceUpload"`
	ResolveSymlinks bool `json:"resolveSymlinks"`
	Gzip            bool `json:"gzip"`
}

func (s *Server) blueprintOf(ctx context.Context, in buildStart) (plan blueprint.Blueprint, err error) {
	plan = blueprint.Blueprint{Fresh: in.Force, Start: in.StartCmd, Ready: readyCommand(in.ReadyCmd)}
	for _, rule := range s.Egress {
		plan.Request.Allow = append(plan.Request.Allow, rule.String())
	}
	for i, written := range in.Steps {
		step, err := written.translate()
		if err != nil {
			return plan, fmt.Errorf("step %d: %w", i+1, err)
		}
		plan.Steps = append(plan.Steps, step)
	}
	name, _ := image.Canonical(in.FromImage) // logins refuses a bad one
	switch {
	case (in.FromImage == "") == (in.FromTemplate == ""):
		err = sandbox.Errorf(sandbox.Invalid, "a build starts from an image or from a template; give one of fromImage and fromTemplate")
	case in.FromTemplate != "":
		err = s.fromTemplate(ctx, in.FromTemplate, &plan.Request)
	case name != baseImage || s.Manager.HasTemplate(ctx, baseImage):
		plan.Request.Image = in.FromImage
		plan.Request.Logins, err = in.logins()
	}
	return plan, err
}

func (in buildStart) logins() (map[string]sandbox.Login, error) {
	name, err := image.Canonical(in.FromImage)
	if err != nil || in.Registry == nil {
		return nil, err
	}
	var login sandbox.Login
	switch in.Registry.Type {
	case "registry":
		login = sandbox.Login{Username: in.Registry.Username, Password: in.Registry.Password}
	case "gcp":
		login = sandbox.Login{Username: "_json_key", Password: in.Registry.ServiceAccount}
	case "aws":
		return nil, unsupported("fromAWSRegistry", "use fromImage, with the username AWS and the password that aws ecr get-login-password prints")
	default:
		return nil, unsupported(fmt.Sprintf("a registry of the type %.40q", in.Registry.Type), "give fromImage a username and a password")
	}
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return nil, err
	}
	return map[string]sandbox.Login{reference.Domain(named): login}, nil
}

func (in buildStep) translate() (blueprint.Step, error) {
	step, kind := blueprint.Step{Fresh: in.Force}, strings.ToUpper(in.Type)
	args, least, most := slices.Concat(in.Args, make([]string, 4)), 1, 1
	switch kind {
	case "RUN":
		step.Run, most = &blueprint.Run{Script: args[0], User: args[1]}, 2
	case "COPY":
		step.Copy, least, most = &blueprint.Copy{Files: in.FilesHash, From: args[0], To: args[1], Owner: args[2], Mode: args[3]}, 2, 4
	case "USER":
		step.User = args[0]
	case "WORKDIR":
		step.Dir = args[0]
	case "ENV":
		for i := 0; i < len(in.Args); i += 2 {
			step.Env = append(step.Env, blueprint.Variable{Name: args[i], Value: args[i+1]})
		}
		least = 2 * cmp.Or(len(step.Env), 1)
		most = least
	default:
		return step, unsupported(fmt.Sprintf("a step of the type %.40q", in.Type), "use COPY, RUN, ENV, USER or WORKDIR")
	}
	if n := len(in.Args); n < least || n > most {
		return step, sandbox.Errorf(sandbox.Invalid, "%s has %d arguments; give it %d", kind, n, min(max(n, least), most))
	}
	return step, nil
}

var waitForPort = regexp.MustCompile(`^\[ -n "\$\(ss -Htuln sport = :(\d+)\)" \]$`)

// readyCommand replaces the text of the SDKs' waitForPort, which needs a program that E2B adds to every image.
func readyCommand(text string) string {
	if found := waitForPort.FindStringSubmatch(text); found != nil {
		if port, err := strconv.ParseUint(found[1], 10, 16); err == nil {
			return blueprint.Listening(uint16(port))
		}
	}
	return text
}
