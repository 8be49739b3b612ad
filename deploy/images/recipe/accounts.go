package recipe

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/paddock-sandbox/paddock/internal/passwd"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

const maxAccountsBytes = 1 << 20

// accounts returns the image's /etc/passwd and /etc/group with the sandbox's user, who replaces any of the same name or id.
func accounts(img v1.Image) ([]file, error) {
	texts := map[string]string{}
	flat := mutate.Extract(img)
	defer flat.Close()
	for r := tar.NewReader(flat); len(texts) < 2; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil, errors.New("the image lacks the file /etc/passwd or /etc/group; start from a distribution's image")
		} else if err != nil {
			return nil, err
		}
		name := path.Join("/", h.Name)
		if h.Typeflag != tar.TypeReg || name != "/etc/passwd" && name != "/etc/group" {
			continue
		} else if h.Size > maxAccountsBytes {
			return nil, fmt.Errorf("the image's %s is over %d bytes; start from another", name, maxAccountsBytes)
		}
		text, err := io.ReadAll(r)
		if err != nil {
			return nil, err
		}
		texts[name] = string(text)
	}
	id := strconv.Itoa(sandbox.UserID)
	return []file{
		{name: "/etc/group", mode: 0o644, content: withRecord(texts["/etc/group"], template.User, "x", id, "")},
		{name: "/etc/passwd", mode: 0o644, content: withRecord(texts["/etc/passwd"], template.User, "x", id, id, "", template.Home, "/bin/bash")},
	}, nil
}

func withRecord(text string, record ...string) (out []byte) {
	const name, id = 0, 2
	for other := range passwd.Records(text, len(record)) {
		if other[name] != record[name] && other[id] != record[id] {
			out = fmt.Appendln(out, strings.Join(other, ":"))
		}
	}
	return fmt.Appendln(out, strings.Join(record, ":"))
}
