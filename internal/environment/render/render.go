// Package render turns a chart, a kustomization or manifests into objects. It runs none of them itself: paddock-render does,
// as a child process for trusted code and in a sandbox for the rest. Whatever comes back is hostile.
package render

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/paddock-sandbox/paddock/internal/clip"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/render/exchange"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// ProgramName is that of the program, which is installed beside paddockd.
const ProgramName = "paddock-render"

// The bounds on one rendering.
const (
	DefaultTimeout = 30 * time.Second
	MaxMemory      = 512 * sandbox.MiB
	MaxOutput      = 16 * sandbox.MiB
	MaxObjects     = 2000
	maxMessage     = 2000
	// grace is how much later than its own clock the daemon's ends the program.
	grace = 5 * time.Second
)

// Renderer is an environment.Renderer. It is safe for concurrent use.
type Renderer struct {
	// Program is the path of paddock-render.
	Program string
	// Sandboxes is the manager. Without it, untrusted code is refused.
	Sandboxes Sandboxes
	// Timeout is by default DefaultTimeout.
	Timeout time.Duration
	// Log, if set, hears of a sandbox that could not be removed.
	Log *slog.Logger

	removals sync.WaitGroup
}

var _ environment.Renderer = (*Renderer)(nil)

// Render implements environment.Renderer. ctx has the caller, to whose project a sandbox belongs.
func (r *Renderer) Render(ctx context.Context, s environment.Source) ([]environment.Manifest, error) {
	images, err := parseImages(s.Spec.Images, s.Facts)
	if err != nil {
		return nil, err
	}
	j, err := r.prepare(ctx, s)
	if err != nil {
		return nil, err
	}
	run := r.inSandbox
	if s.Trusted {
		run = r.asChild
	}
	exit, err := run(ctx, j)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case j.output.full:
		return nil, j.fault("renders to more than %s; make it smaller", sandbox.FormatSize(MaxOutput))
	case err != nil:
		return nil, err
	case exit.Code != 0:
		return nil, j.explain(exit)
	}
	objects, err := j.objects()
	if err == nil {
		err = images.apply(objects)
	}
	if err != nil {
		return nil, err
	}
	return objects, nil
}

// Wait returns once the sandboxes of finished renderings are gone. Call it before closing the manager.
func (r *Renderer) Wait() { r.removals.Wait() }

// job is one run of the program.
type job struct {
	// field is the Spec's, and subject is how a message names what is rendered.
	field, subject string
	timeout        time.Duration
	input          io.Reader
	output         output
	complaints     clip.Buffer
}

func (r *Renderer) prepare(ctx context.Context, s environment.Source) (j *job, err error) {
	j = &job{timeout: cmp.Or(r.Timeout, DefaultTimeout), complaints: clip.Buffer{Head: maxMessage}}
	spec, b := s.Spec, newBundle(ctx, s.Files)
	req := exchange.Request{Version: exchange.Version, Limits: exchange.Limits{Time: j.timeout, Memory: MaxMemory},
		Release: exchange.Release{Name: s.Facts.Release, Namespace: s.Facts.Namespace, Upgrade: s.Upgrade, KubeVersion: s.KubeVersion, APIVersions: s.APIVersions}}
	switch given := min(1, len(spec.Chart)) + min(1, len(spec.Kustomize)) + min(1, len(spec.Manifests)); {
	case given != 1:
		return nil, sandbox.Invalid.At("chart", "give exactly one of chart, kustomize and manifests")
	case s.Files == nil:
		return nil, sandbox.Invalid.At("repo", "there is no code to render; name a repository")
	case spec.Chart == "" && len(spec.Values)+len(spec.ValuesFiles) > 0:
		return nil, sandbox.Invalid.At("values", "values and values_files are only for a chart; leave them out")
	case spec.Chart != "":
		j.field, j.subject = "chart", fmt.Sprintf("the chart %.200q", spec.Chart)
		if req.Values, err = fillValues(spec.Values, s.Facts); err == nil {
			req.Chart, req.ValuesFiles, err = b.addRelease(spec.Chart, spec.ValuesFiles)
		}
	case spec.Kustomize != "":
		j.field, j.subject = "kustomize", fmt.Sprintf("the kustomization %.200q", spec.Kustomize)
		req.Kustomize, err = b.addOverlay(spec.Kustomize)
		req.Links = b.links
	default:
		j.field, j.subject = "manifests", "the set of manifests"
		req.Manifests, err = b.addManifests(spec.Manifests)
	}
	if err != nil {
		return nil, blame(j.field, err)
	}
	line, err := json.Marshal(req)
	j.input = io.MultiReader(bytes.NewReader(append(line, '\n')), &b.archive)
	return j, errors.Join(err, b.tar.Close())
}

func fillValues(values map[string]any, f environment.Facts) (json.RawMessage, error) {
	filled, err := environment.MapValues(values, f.Placeholders().Fill)
	if err != nil {
		return nil, err
	}
	return json.Marshal(filled)
}

// blame names a field in an error of the caller's that names none.
func blame(field string, err error) error {
	if sandbox.CodeOf(err) == sandbox.Invalid && sandbox.FieldOf(err) == "" {
		return sandbox.Invalid.At(field, "%v", err)
	}
	return err
}

func (j *job) fault(format string, args ...any) error {
	return sandbox.Invalid.At(j.field, "%s %s", j.subject, fmt.Sprintf(format, args...))
}

// explain is for a program that ended without a reply.
func (j *job) explain(exit sandbox.Exit) error {
	said := j.complaints.String()
	switch {
	case exit.Code == exchange.StatusTimedOut || exit.Cause == sandbox.TimedOut:
		return j.fault("took more than %s to render; look for a loop without an end", sandbox.FormatSpan(j.timeout))
	case exit.Cause == sandbox.OutOfMemory || strings.Contains(said, "out of memory") || strings.Contains(said, "cannot allocate memory"):
		return j.fault("needs more than %s of memory to render; look for text or a list that grows without bound", sandbox.FormatSize(MaxMemory))
	case strings.Contains(said, "stack overflow"):
		return j.fault("is nested too deeply to render; look for a template or a value that contains itself")
	}
	said, _, _ = strings.Cut(said, "\n\ngoroutine ")
	return j.fault("ended %s with status %d: %s", ProgramName, exit.Code, oneLine(cmp.Or(exit.Note, said)))
}

func (j *job) objects() ([]environment.Manifest, error) {
	var reply struct {
		exchange.Reply
		Objects countedObjects `json:"objects"`
	}
	switch err := json.Unmarshal(j.output.data, &reply); {
	case errors.Is(err, errTooMany):
		return nil, j.fault("has more than %d objects; leave some out", MaxObjects)
	case err != nil || reply.Version != exchange.Version:
		return nil, fmt.Errorf("%s answered %.80q; install Paddock's programs together", ProgramName, j.output.data)
	case reply.Error != "":
		return nil, sandbox.Invalid.At(j.field, "%s", oneLine(reply.Error))
	case len(reply.Objects) == 0:
		return nil, j.fault("has no objects; check its files and its values")
	}
	return reply.Objects, nil
}

var errTooMany = errors.New("too many objects")

// countedObjects stops decoding at the limit, before the rest has cost any memory.
type countedObjects []environment.Manifest

func (c *countedObjects) UnmarshalJSON(data []byte) error {
	list := json.NewDecoder(bytes.NewReader(data))
	if first, err := list.Token(); err != nil || first != json.Delim('[') {
		return errors.New("not a list")
	}
	for list.More() {
		var raw json.RawMessage
		var object environment.Manifest
		if len(*c) == MaxObjects {
			return errTooMany
		} else if err := list.Decode(&raw); err != nil {
			return err
		} else if err := kubejson.Unmarshal(raw, &object); err != nil || object == nil {
			return errors.New("not an object")
		}
		*c = append(*c, object)
	}
	return nil
}

func oneLine(text string) string {
	return fmt.Sprintf("%.*s", maxMessage, strings.Join(strings.Fields(sandbox.Plain(text[:min(len(text), 8*maxMessage)])), " "))
}

// output refuses what is beyond MaxOutput.
type output struct {
	data []byte
	full bool
}

func (o *output) Write(p []byte) (int, error) {
	if o.full = o.full || int64(len(o.data)+len(p)) > MaxOutput; o.full {
		return 0, io.ErrShortWrite
	}
	o.data = append(o.data, p...)
	return len(p), nil
}
