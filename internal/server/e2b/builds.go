package e2b

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/blueprint"
	"github.com/paddock-sandbox/paddock/internal/builds"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// logPage is how many lines one answer has. The SDKs ask again every 200 ms.
	logPage = 1000
	// reasonLines is how many of a failed step's last lines come with the reason.
	reasonLines = 100
)

func (s *Server) addBuilds() {
	control(s, "POST /v3/templates", http.StatusAccepted, s.reserveBuild)
	control(s, "GET /templates/{template}/files/{hash}", http.StatusCreated, s.offerUpload)
	s.route("PUT /templates/{template}/files/{hash}", s.byUploadLink, func(_ http.ResponseWriter, r *http.Request) error {
		return s.Manager.AddBuildFiles(r.Context(), seriesOf(r), r.PathValue("hash"), r.Body)
	})
	control(s, "POST /v2/templates/{template}/builds/{build}", http.StatusAccepted, func(ctx context.Context, r *http.Request, in buildStart) (none, error) {
		plan, err := s.blueprintOf(ctx, in)
		if err != nil {
			return none{}, err
		}
		return none{}, s.Manager.StartBuild(ctx, seriesOf(r), r.PathValue("build"), plan)
	})
	control(s, "GET /templates/{template}/builds/{build}/status", http.StatusOK, s.describeBuild)
}

// seriesOf returns the one in a route's path.
func seriesOf(r *http.Request) string {
	series, _ := sandbox.SplitTag(access.From(r.Context()).Project, r.PathValue("template"))
	return series
}

type buildRequest struct {
	Name          string   `json:"name"`
	Tags          []string `json:"tags"`
	CPUCount      *int32   `json:"cpuCount"`
	MemoryMB      *int32   `json:"memoryMB"`
	MinFreeDiskMB int32    `json:"minFreeDiskMb"`
}

func (in buildRequest) limits() (l sandbox.Limits, _ error) {
	if *cmp.Or(in.CPUCount, new(int32(1))) < 1 || *cmp.Or(in.MemoryMB, new(int32(1))) < 1 || in.MinFreeDiskMB < 0 {
		return l, sandbox.Errorf(sandbox.Invalid, "cpuCount and memoryMB must be positive, and minFreeDiskMb cannot be negative; correct them, or leave them out")
	}
	l.CPUs, l.Memory = float64(*cmp.Or(in.CPUCount, new(int32))), int64(*cmp.Or(in.MemoryMB, new(int32)))*sandbox.MiB
	// Half of the usual disk is taken to be enough for what the steps write.
	// The limit is asked for even if it is the usual one, which a quota or a template would otherwise lower.
	if half, free := l.WithDefaults().Disk/2, int64(in.MinFreeDiskMB)*sandbox.MiB; free > 0 {
		l.Disk = half + max(half, free)
	}
	return l, nil
}

type reservation struct {
	TemplateID string   `json:"templateID"`
	BuildID    string   `json:"buildID"`
	Names      []string `json:"names"`
	Aliases    []string `json:"aliases"`
	Tags       []string `json:"tags"`
	Public     bool     `json:"public"`
}

func (s *Server) reserveBuild(ctx context.Context, _ *http.Request, in buildRequest) (reservation, error) {
	limits, err := in.limits()
	if err != nil {
		return reservation{}, err
	}
	id, label, err := s.Manager.ReserveBuild(ctx, in.Name, in.Tags, limits)
	return reservation{TemplateID: label.Series, BuildID: id, Names: []string{access.From(ctx).Project + "/" + label.Series}, Aliases: []string{label.Series}, Tags: label.Tags}, err
}

type logEntry struct {
	Timestamp time.Time `json:"timestamp"`
	Level     string    `json:"level"`
	Message   string    `json:"message"`
	Step      string    `json:"step"`
}

type buildReason struct {
	Message    string     `json:"message"`
	Step       string     `json:"step"`
	LogEntries []logEntry `json:"logEntries"`
}

type buildStatus struct {
	TemplateID string       `json:"templateID"`
	BuildID    string       `json:"buildID"`
	Status     string       `json:"status"`
	LogEntries []logEntry   `json:"logEntries"`
	Logs       []string     `json:"logs"`
	Reason     *buildReason `json:"reason,omitempty"`
}

var buildStates = map[builds.State]string{builds.Reserved: "waiting", builds.Queued: "waiting", builds.Running: "building", builds.Succeeded: "ready", builds.Failed: "error"}

// stepName is what the SDKs find the caller's line by.
func stepName(at int) string {
	return cmp.Or(map[int]string{blueprint.AtBase: "base", blueprint.AtFinish: "finalize"}[at], strconv.Itoa(at))
}

func entriesOf(lines []builds.Line) []logEntry {
	entries := make([]logEntry, len(lines))
	for i, line := range lines {
		entries[i] = logEntry{line.Time, "info", line.Text, stepName(line.At)}
	}
	return entries
}

func (s *Server) describeBuild(ctx context.Context, r *http.Request, _ none) (buildStatus, error) {
	query, queryErr := readQuery(r, "logsOffset", "limit")
	offset, offsetErr := number(query, "logsOffset", 0, 0, math.MaxInt32)
	limit, limitErr := number(query, "limit", logPage, 0, logPage)
	out := buildStatus{TemplateID: seriesOf(r), BuildID: r.PathValue("build"), Logs: []string{}}
	status, err := s.Manager.BuildStatus(ctx, out.TemplateID, out.BuildID)
	if err = cmp.Or(queryErr, offsetErr, limitErr, err); err != nil {
		return out, err
	}
	log := entriesOf(status.Log)
	if out.Status = buildStates[status.State]; status.Failure != nil {
		_, message := s.explain(ctx, r.Pattern, status.Failure)
		step := stepName(status.At)
		log = append(log, logEntry{status.ChangedAt, "error", sandbox.Plain(message), step})
		own := slices.DeleteFunc(slices.Clone(log), func(e logEntry) bool { return e.Step != step })
		out.Reason = &buildReason{sandbox.Plain(message), step, own[max(0, len(own)-reasonLines):]}
	}
	out.LogEntries = log[min(int(offset), len(log)):min(int(offset+limit), len(log))]
	return out, nil
}
