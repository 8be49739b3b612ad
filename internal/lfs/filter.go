package lfs

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Command is the argument that makes paddock-agent run Filter.
const Command = "lfs"

// maxPacket is the most data in one of git's pkt-lines.
const maxPacket = 65516

// Filter speaks git's long-running filter protocol (see gitattributes(5)), with
// the store of the repository that git names. It fetches nothing: a file whose
// object is absent stays a pointer.
func Filter(stdin io.Reader, stdout io.Writer) error {
	gitDir, err := exec.CommandContext(context.Background(), "git", "rev-parse", "--git-common-dir").Output()
	if err != nil {
		return fmt.Errorf("find the repository: %w", err)
	}
	store := Store(filepath.Join(strings.TrimSuffix(string(gitDir), "\n"), "lfs"))
	in, out := bufio.NewReader(stdin), packetWriter{bufio.NewWriter(stdout)}
	for _, reply := range [][]string{{"git-filter-server", "version=2"}, {"capability=clean", "capability=smudge"}} {
		if _, err := io.Copy(io.Discard, &packetReader{r: in}); err != nil {
			return err
		} else if err := out.list(reply...); err != nil {
			return err
		}
	}
	for {
		if _, err := in.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
		request, err := io.ReadAll(&packetReader{r: in})
		if err == nil {
			err = store.filter(bytes.HasPrefix(request, []byte("command=clean\n")), &packetReader{r: in}, out)
		}
		if err != nil {
			return err
		}
	}
}

func (s Store) filter(clean bool, content io.Reader, out packetWriter) error {
	start, err := io.ReadAll(io.LimitReader(content, MaxPointer))
	if err != nil {
		return err
	}
	var result io.Reader = bytes.NewReader(start)
	p, isPointer := Parse(string(start))
	switch {
	case clean && !isPointer && len(start) > 0:
		whole := io.MultiReader(result, content)
		if p, err = s.Put(whole); errors.Is(err, syscall.EROFS) { // nothing can be committed either, but git status can work
			p, err = Of(whole, io.Discard)
		}
		if err != nil {
			return err
		}
		result = strings.NewReader(p.String())
	case isPointer && !clean && s.Has(p):
		f, err := os.Open(s.Path(p))
		if err != nil {
			return err
		}
		defer f.Close()
		result = f
	default: // git reads nothing until it has written everything
		rest, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		result = io.MultiReader(result, bytes.NewReader(rest))
	}
	if err := out.list("status=success"); err != nil {
		return err
	}
	_, err = io.Copy(out, result)
	return errors.Join(err, out.list(), out.list())
}

// packetReader reads up to the next flush packet.
type packetReader struct {
	r     io.Reader
	left  int
	ended bool
}

func (p *packetReader) Read(data []byte) (int, error) {
	for p.left == 0 {
		if p.ended {
			return 0, io.EOF
		}
		var header [4]byte
		_, err := io.ReadFull(p.r, header[:])
		size, parseErr := strconv.ParseUint(string(header[:]), 16, 16)
		if err != nil || parseErr != nil {
			return 0, io.ErrUnexpectedEOF
		}
		p.left, p.ended = max(0, int(size)-len(header)), size == 0
	}
	n, err := p.r.Read(data[:min(len(data), p.left)])
	if p.left -= n; errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

type packetWriter struct{ w *bufio.Writer }

func (p packetWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, maxPacket) {
		if _, err := fmt.Fprintf(p.w, "%04x%s", len(chunk)+4, chunk); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// list writes lines and a flush packet.
func (p packetWriter) list(lines ...string) error {
	for _, line := range lines {
		_, _ = p.Write([]byte(line + "\n")) // Flush reports it
	}
	_, _ = p.w.WriteString("0000")
	return p.w.Flush()
}
