package e2b

import (
	"cmp"
	"context"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/volume"
)

// contentCall is a request about one path of the volume whose token admitted it.
type contentCall struct {
	*http.Request
	id, path string
	query    url.Values
}

func (s *Server) addVolumeContent() {
	add := func(method, what string, h func(http.ResponseWriter, contentCall) error, parameters ...string) {
		parameters = append(parameters, "path")
		s.route(method+" /volumecontent/{id}/"+what, s.byVolumeToken, func(w http.ResponseWriter, r *http.Request) error {
			query, err := readQuery(r, parameters...)
			if err == nil {
				err = h(w, contentCall{r, r.PathValue("id"), query.Get("path"), query})
			}
			if sandbox.CodeOf(err) == sandbox.Exhausted { // the SDKs take 429 to mean that waiting would help
				err = statusError{map[bool]int{true: http.StatusBadRequest, false: http.StatusInsufficientStorage}[method == http.MethodGet], err}
			}
			return err
		})
	}
	add(http.MethodGet, "dir", s.listInVolume, "depth")
	add(http.MethodPost, "dir", s.makeDirInVolume, "uid", "gid", "mode", "force")
	add(http.MethodGet, "file", s.readInVolume)
	add(http.MethodPut, "file", s.writeInVolume, "uid", "gid", "mode", "force")
	add(http.MethodGet, "path", s.statInVolume)
	add(http.MethodPatch, "path", s.changeInVolume)
	add(http.MethodDelete, "path", s.removeInVolume)
}

func (s *Server) byVolumeToken(r *http.Request) (context.Context, func(), error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	return s.Manager.EnterVolume(r.Context(), r.PathValue("id"), strings.TrimSpace(token))
}

type volumeEntry struct {
	Name   string    `json:"name"`
	Type   string    `json:"type"`
	Path   string    `json:"path"`
	Size   int64     `json:"size"`
	Mode   uint32    `json:"mode"`
	UID    int       `json:"uid"`
	GID    int       `json:"gid"`
	Atime  time.Time `json:"atime"`
	Mtime  time.Time `json:"mtime"`
	Ctime  time.Time `json:"ctime"`
	Target string    `json:"target,omitempty"`
}

func volumeEntryOf(e volume.Entry) volumeEntry {
	if e.Type == "other" {
		e.Type = "unknown"
	}
	return volumeEntry{e.Name, e.Type, e.Path, e.Size, e.Mode, sandbox.UserID, sandbox.UserID, e.AccessedAt, e.ModifiedAt, e.ChangedAt, e.Target}
}

// answerEntry returns what answers with an entry, unless there is an error to return.
func answerEntry(w http.ResponseWriter, status int) func(volume.Entry, error) error {
	return func(e volume.Entry, err error) error {
		if err == nil {
			writeJSON(w, status, volumeEntryOf(e))
		}
		return err
	}
}

// volumeMetadata is what a call may ask of a file.
type volumeMetadata struct {
	UID  *uint32 `json:"uid"`
	GID  *uint32 `json:"gid"`
	Mode *uint32 `json:"mode"`
}

func (m volumeMetadata) checkOwner() error {
	for _, id := range []*uint32{m.UID, m.GID} {
		if id != nil && *id != sandbox.UserID {
			return unsupported("a uid or gid other than "+strconv.Itoa(sandbox.UserID), "all of a volume belongs to the user of whichever sandbox mounts it, so leave them out")
		}
	}
	return nil
}

// making reads the parameters of a call that makes something. force is as given, or else absent.
func (c contentCall) making(absent bool) (mode *uint32, force bool, _ error) {
	var m volumeMetadata
	for name, into := range map[string]**uint32{"uid": &m.UID, "gid": &m.GID, "mode": &m.Mode} {
		if n, err := number(c.query, name, -1, 0, math.MaxUint32); err != nil {
			return nil, false, err
		} else if n >= 0 {
			*into = new(uint32(n))
		}
	}
	force, err := strconv.ParseBool(cmp.Or(c.query.Get("force"), strconv.FormatBool(absent)))
	if err != nil {
		return nil, false, sandbox.Errorf(sandbox.Invalid, "force is %.40q; give true or false", c.query.Get("force"))
	}
	return m.Mode, force, m.checkOwner()
}

func (s *Server) listInVolume(w http.ResponseWriter, c contentCall) error {
	depth, err := number(c.query, "depth", 1, 1, volume.MaxDepth)
	if err != nil {
		return err
	}
	entries, err := s.Manager.ListInVolume(c.Context(), c.id, c.path, int(depth))
	if err != nil {
		return err
	}
	list := make([]volumeEntry, len(entries))
	for i, e := range entries {
		list[i] = volumeEntryOf(e)
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patience)) // the connection may be gone
	writeJSON(w, http.StatusOK, list)
	return nil
}

func (s *Server) makeDirInVolume(w http.ResponseWriter, c contentCall) error {
	mode, parents, err := c.making(false)
	if err != nil {
		return err
	}
	return answerEntry(w, http.StatusCreated)(s.Manager.MakeDirInVolume(c.Context(), c.id, c.path, mode, parents))
}

// writeInVolume replaces a file unless force is false, since the SDKs' manual promises that with no option.
func (s *Server) writeInVolume(w http.ResponseWriter, c contentCall) error {
	mode, replace, err := c.making(true)
	if err != nil {
		return err
	}
	content, err := contentOf(c.Request)
	if err != nil {
		return err
	}
	return answerEntry(w, http.StatusCreated)(s.Manager.WriteInVolume(c.Context(), c.id, c.path, volume.Writing{Mode: mode, Replace: replace}, content))
}

func (s *Server) readInVolume(w http.ResponseWriter, c contentCall) error {
	begun := false
	err := s.Manager.ReadInVolume(c.Context(), c.id, c.path, func(f *io.SectionReader) error {
		begun = true
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Length", strconv.FormatInt(f.Size(), 10))
		for left := f.Size(); left > 0 && c.Method != http.MethodHead; {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patience)) // the connection may be gone
			n, err := io.CopyN(w, f, min(left, 256*sandbox.KiB))
			if left -= n; err != nil {
				return sandbox.Errorf(sandbox.Conflict, "the reader hung up or stalled, or the file was cut short")
			}
		}
		return nil
	})
	if err != nil && begun {
		panic(http.ErrAbortHandler) // or a part would be taken for the whole
	}
	return err
}

func (s *Server) statInVolume(w http.ResponseWriter, c contentCall) error {
	return answerEntry(w, http.StatusOK)(s.Manager.StatInVolume(c.Context(), c.id, c.path))
}

func (s *Server) changeInVolume(w http.ResponseWriter, c contentCall) error {
	var m volumeMetadata
	if err := readJSON(w, c.Request, &m); err != nil {
		return err
	} else if err := m.checkOwner(); err != nil {
		return err
	} else if m.Mode == nil {
		return s.statInVolume(w, c)
	}
	return answerEntry(w, http.StatusOK)(s.Manager.SetModeInVolume(c.Context(), c.id, c.path, *m.Mode))
}

func (s *Server) removeInVolume(w http.ResponseWriter, c contentCall) error {
	err := s.Manager.RemoveInVolume(c.Context(), c.id, c.path)
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
