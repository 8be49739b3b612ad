package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// maxFileBytes bounds a file that is written or edited, and maxScanBytes how far into one a read goes.
	maxFileBytes  = 8 << 20
	maxScanBytes  = 256 << 20
	maxImageBytes = 1 << 20
	maxLineBytes  = 2000
	defaultLines  = 2000
	// sniffBytes is as far as git looks for the NUL that makes a file binary.
	sniffBytes    = 8000
	byteOrderMark = "\ufeff"
)

func fileTools() []tool {
	return []tool{
		newTool("read_file", "Read a file", looks, `Read a text file in a sandbox. Each line comes after its number and a tab, which are not part of the file.
			A long file comes in parts. A PNG, JPEG, GIF or WebP image comes as an image. To list or search files, use run.`, within((*call).readFile)),
		newTool("write_file", "Write a file", alters, `Create or replace a file in a sandbox, with the directories above it.
			An existing file keeps its permissions. To change part of one, use edit_file.`, within((*call).writeFile)),
		newTool("edit_file", "Edit a file", alters, `Replace a piece of a text file in a sandbox. old_text must match exactly, white space included, and only once.
			The file keeps its line endings, its encoding and its permissions.`, within((*call).editFile)),
	}
}

// File names a file of a sandbox.
type File struct {
	Target
	Path string `json:"path" doc:"A path inside the sandbox: absolute, or from its workdir."`
}

// checkPath refuses a ~, which would otherwise make a directory of that name in the work that is saved.
func checkPath(path string) error {
	if path == "" {
		return errors.New("the path is empty; name a file, such as src/main.py")
	} else if first, _, _ := strings.Cut(path, "/"); first == "~" || first == "$HOME" {
		return fmt.Errorf("%s is not expanded here; give an absolute path, for which run can echo $HOME", first)
	}
	return nil
}

type readInput struct {
	File
	Offset int `json:"offset,omitempty" range:"0 2147483647" doc:"The number of the first line to read. The default is 1."`
	Limit  int `json:"limit,omitempty" range:"1 2147483647" doc:"The most lines to read. The default is 2000."`
}

func (c *call) open(ctx context.Context, b *box, path string) (io.ReadCloser, client.FileInfo, error) {
	if err := checkPath(path); err != nil {
		return nil, client.FileInfo{}, err
	}
	info, err := c.Client.Stat(ctx, b.id, path)
	if err != nil {
		return nil, info, err
	} else if info.Type == "directory" {
		return nil, info, fmt.Errorf("%s is a directory; name a file in it, or list it with run and ls", path)
	}
	f, err := c.Client.ReadFile(ctx, b.id, path)
	return f, info, err
}

func isBinary(start []byte) bool { return bytes.IndexByte(start[:min(len(start), sniffBytes)], 0) >= 0 }

func (c *call) readFile(ctx context.Context, b *box, in readInput) error {
	f, info, err := c.open(ctx, b, in.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	start, err := io.ReadAll(io.LimitReader(f, sniffBytes))
	if err != nil {
		return err
	} else if !isBinary(start) {
		return c.showLines(io.MultiReader(bytes.NewReader(bytes.TrimPrefix(start, []byte(byteOrderMark))), f), max(in.Offset, 1), cmp.Or(in.Limit, defaultLines))
	}
	kind, size := http.DetectContentType(start), sandbox.FormatSize(info.SizeBytes)
	if !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) {
		return fmt.Errorf("%s is a binary file (%s, %s); look at it with run and a tool such as od, base64 or iconv", in.Path, kind, size)
	}
	data, err := io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(start), f), maxImageBytes+1))
	if err != nil {
		return err
	} else if len(data) > maxImageBytes {
		return fmt.Errorf("%s is an image of %s, and the most is %s; make a smaller one with run", in.Path, size, sandbox.FormatSize(maxImageBytes))
	}
	c.say("%s, %s", kind, size)
	c.image = &sdk.ImageContent{MIMEType: kind, Data: data}
	return nil
}

func (c *call) showLines(content io.Reader, first, count int) error {
	bounded := &io.LimitedReader{R: content, N: maxScanBytes}
	lines, escaped := bufio.NewReaderSize(bounded, 64<<10), false
	defer func() {
		if escaped {
			c.say(`[bytes that are not UTF-8 are written as \xNN; edit_file keeps them, and cannot match them]`)
		}
	}()
	var line []byte
	for n := 1; ; n++ {
		var size int
		var err error
		line, size, err = readLine(lines, line[:0])
		switch ended := errors.Is(err, io.EOF); {
		case bounded.N == 0:
			return fmt.Errorf("only the first %s of a file can be read this way; use run with tail or sed", sandbox.FormatSize(maxScanBytes))
		case ended && n == 1:
			c.say("[the file is empty]")
			return nil
		case ended && n <= first:
			return fmt.Errorf("offset %d is past the end of the file, which has %d lines; give a smaller one", first, n-1)
		case ended:
			return nil
		case err != nil:
			return err
		case n < first:
			continue
		}
		shown := line[:fitHead(line, min(maxLineBytes, c.MaxOutput/2))]
		text := fmt.Sprintf("%d\t%s", n, escape(shown))
		if len(shown) < size {
			text += fmt.Sprintf(" [%d more bytes; to read them, run sed -n %dp FILE | cut -b %d-]", size-len(shown), n, len(shown)+1)
		}
		if n-first == count || c.text.Len()+len(text) >= c.MaxOutput {
			c.say("[more follows; call read_file with offset=%d]", n)
			return nil
		}
		c.show(text)
		escaped = escaped || !utf8.Valid(shown)
	}
}

// readLine appends the start of a line to buf, and returns the size of the whole. Neither has its ending.
func readLine(r *bufio.Reader, buf []byte) (start []byte, size int, _ error) {
	var last byte
	for {
		part, err := r.ReadSlice('\n')
		part = bytes.TrimSuffix(part, []byte("\n"))
		buf = append(buf, part[:min(len(part), maxLineBytes+utf8.UTFMax-len(buf))]...)
		if size += len(part); len(part) > 0 {
			last = part[len(part)-1]
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err == nil && last == '\r':
			size--
		case errors.Is(err, io.EOF) && size > 0:
			err = nil
		}
		return buf[:min(len(buf), size)], size, err
	}
}

type writeInput struct {
	File
	Content string `json:"content" doc:"All that the file is to hold."`
	Base64  bool   `json:"base64,omitempty" doc:"The content is base64, for a file that is not text."`
}

func (c *call) writeFile(ctx context.Context, b *box, in writeInput) error {
	if err := checkPath(in.Path); err != nil {
		return err
	} else if in.Base64 {
		data, err := base64.StdEncoding.DecodeString(in.Content)
		if err != nil {
			return fmt.Errorf("the content is not base64 (%w); encode it, or leave out base64", err)
		}
		in.Content = string(data)
	}
	if len(in.Content) > maxFileBytes {
		return fmt.Errorf("the content is over %s; write it in parts, and join them with run", sandbox.FormatSize(maxFileBytes))
	}
	return b.inTurn(ctx, func() error {
		_, err := c.Client.WriteFile(ctx, b.id, in.Path, strings.NewReader(in.Content), 0)
		if err == nil {
			c.say("wrote %d bytes to %s", len(in.Content), in.Path)
		}
		return err
	})
}

func (b *box) inTurn(ctx context.Context, write func() error) error {
	select {
	case b.writing <- struct{}{}:
		defer func() { <-b.writing }()
		return write()
	case <-ctx.Done():
		return ctx.Err()
	}
}

type editInput struct {
	File
	OldText    string `json:"old_text" doc:"The text to replace, with enough around it to be unique, and without read_file's line numbers."`
	NewText    string `json:"new_text" doc:"The text to put in its place."`
	ReplaceAll bool   `json:"replace_all,omitempty" doc:"Replace every match, however many there are."`
}

func (c *call) editFile(ctx context.Context, b *box, in editInput) error {
	return b.inTurn(ctx, func() error {
		f, _, err := c.open(ctx, b, in.Path)
		if err != nil {
			return err
		}
		data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
		switch f.Close(); {
		case err != nil:
			return err
		case isBinary(data):
			return fmt.Errorf("%s is a binary file; replace it with write_file, or change it with run", in.Path)
		case len(data) > maxFileBytes:
			return fmt.Errorf("%s is over %s; change it with run and a tool such as sed", in.Path, sandbox.FormatSize(maxFileBytes))
		}
		e, err := replace(string(data), in.OldText, in.NewText, in.ReplaceAll)
		if err != nil {
			return fmt.Errorf("%s is not changed: %w", in.Path, err)
		} else if _, err := c.Client.WriteFile(ctx, b.id, in.Path, strings.NewReader(e.content), 0); err != nil {
			return err
		}
		if e.count == 1 {
			c.say("edited %s at line %d", in.Path, e.line)
		} else {
			c.say("edited %s in %d places, from line %d on", in.Path, e.count, e.line)
		}
		return nil
	})
}
