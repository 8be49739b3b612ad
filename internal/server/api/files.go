package api

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// FilePath is the parameters of every route about a sandbox's file.
type FilePath struct {
	SandboxPath
	Path string `query:"path" required:"true" doc:"Absolute, or from where commands start."`
}

type treeInput struct {
	FilePath
	Recursive bool `query:"recursive" doc:"Takes in all that is beneath a directory."`
}

func (s *server) addFiles() {
	const file = "/v1/sandboxes/{id}/files"
	raw(s, giving(bytesType, operation("read-file", http.MethodGet, file, files, "Read a file")),
		func(w http.ResponseWriter, r *http.Request, in *FilePath) error {
			return s.download(w, r, bytesType, func(w io.Writer) error { return s.Manager.ReadFile(r.Context(), in.ID, in.Path, w) })
		})
	write := taking(bytesType, describing("It is written whole or not at all, through a link if path is one. The directories above it are created.",
		operation("write-file", http.MethodPut, file, files, "Create or replace a file")))
	write.Responses["200"] = &huma.Response{Description: "Written", Content: map[string]*huma.MediaType{"application/json": {Schema: schemaOf[client.FileInfo](s)}}}
	raw(s, write, s.writeFile)
	act(s, operation("remove-file", http.MethodDelete, file, files, "Delete a file, a link or a directory"),
		func(ctx context.Context, in *treeInput) error {
			return s.Manager.RemoveFile(ctx, in.ID, in.Path, in.Recursive)
		})
	query(s, operation("stat-file", http.MethodGet, file+"/stat", files, "Describe a file, following links"),
		func(ctx context.Context, in *FilePath) (client.FileInfo, error) {
			f, err := s.Manager.Stat(ctx, in.ID, in.Path)
			return wireFile(f), err
		})
	query(s, operation("list-files", http.MethodGet, file+"/list", files, "List a directory, in the order of the names"), s.listFiles)
	act(s, operation("make-directory", http.MethodPost, file+"/mkdir", files, "Create a directory and those above it, unless it is there"),
		func(ctx context.Context, in *sandboxCall[client.MakeDirRequest]) error {
			return s.Manager.MakeDir(ctx, in.ID, in.Body.Path)
		})
	act(s, operation("move-file", http.MethodPost, file+"/move", files, "Rename a file or directory"),
		func(ctx context.Context, in *sandboxCall[client.MoveRequest]) error {
			return s.Manager.Move(ctx, in.ID, in.Body.From, in.Body.To, in.Body.Overwrite)
		})
	raw(s, givingEvents[client.FileChange](s, "The status comes once changes are being seen.",
		operation("watch-files", http.MethodGet, file+"/watch", files, "Follow the changes in a directory")),
		func(w http.ResponseWriter, r *http.Request, in *treeInput) error {
			return s.sendEvents(r.Context(), w, func(e *events) error {
				return s.Manager.Watch(r.Context(), in.ID, in.Path, in.Recursive, func() error { return e.begin("") },
					func(change sandbox.FileChange) error { return sendEvent(e, "", client.FileChange(change)) })
			})
		})
	s.addArchives()
}

func (s *server) addArchives() {
	const archive = "/v1/sandboxes/{id}/archive"
	type packInput struct {
		FilePath
		ArchiveName
	}
	raw(s, giving(tarType, operation("read-archive", http.MethodGet, archive, files, "Copy a file or directory out, by default under its own name")),
		func(w http.ResponseWriter, r *http.Request, in *packInput) error {
			base := path.Base(in.Path)
			if base == "/" || base == ".." {
				base = "."
			}
			as, err := in.name(base)
			if err != nil {
				return err
			}
			return s.download(w, r, tarType, func(w io.Writer) error { return s.Manager.Pack(r.Context(), in.ID, in.Path, as, w) })
		})
	unpack := taking(tarType, operation("write-archive", http.MethodPut, archive, files, "Extract a tar archive into a directory, which is created if need be"))
	unpack.Responses["204"] = &huma.Response{Description: "Extracted"}
	raw(s, answering(http.StatusNoContent, unpack), func(w http.ResponseWriter, r *http.Request, in *FilePath) error {
		err := upload(w, r, func(body io.Reader) error { return s.Manager.Unpack(r.Context(), in.ID, in.Path, body) })
		if err == nil {
			w.WriteHeader(http.StatusNoContent)
		}
		return err
	})
}

type writeInput struct {
	FilePath
	Mode string `query:"mode" pattern:"^0?[0-7]{3}$" patternDescription:"three octal digits, such as 755" doc:"The permission bits, in octal. The default is an old file's, or 644."`
}

func (s *server) writeFile(w http.ResponseWriter, r *http.Request, in *writeInput) error {
	var mode *uint32
	if bits, err := strconv.ParseUint(in.Mode, 8, 32); err == nil { // the pattern leaves only "" to fail
		mode = new(uint32(bits))
	}
	return upload(w, r, func(body io.Reader) error {
		f, err := s.Manager.WriteFile(r.Context(), in.ID, in.Path, mode, body)
		if err == nil {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(wireFile(f)) // the caller may have hung up
		}
		return err
	})
}

type listFilesInput struct {
	FilePath
	Limit  int    `query:"limit" default:"1000" minimum:"1" maximum:"10000"`
	Cursor string `query:"cursor" maxLength:"1024" doc:"The next_cursor of the page before."`
}

func (s *server) listFiles(ctx context.Context, in *listFilesInput) (client.FilePage, error) {
	after, err := base64.RawURLEncoding.DecodeString(in.Cursor)
	if err != nil {
		return client.FilePage{}, errCursor
	}
	found, next, err := s.Manager.ListDir(ctx, in.ID, in.Path, after, in.Limit)
	return client.FilePage{Files: convertAll(found, wireFile), NextCursor: base64.RawURLEncoding.EncodeToString(next)}, err
}

func wireFile(f sandbox.FileInfo) client.FileInfo {
	return client.FileInfo{Name: f.Name, Type: f.Type, SizeBytes: f.Size, Mode: f.Mode, ModifiedAt: f.ModifiedAt.UTC(), Target: f.Target}
}
