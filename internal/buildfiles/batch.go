package buildfiles

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/git"
)

// A batch is a git cat-file that starts with the first question, and stays to answer the rest.
type batch struct {
	git    git.Git
	option string

	questions *os.File
	answers   *bufio.Reader
	// end is set while git runs. It returns git's own complaint, if there was one.
	end func() error
}

func (b *batch) start(ctx context.Context) error {
	stdin, questions, err := os.Pipe()
	if err != nil {
		return err
	}
	answers, stdout, err := os.Pipe()
	if err != nil {
		return errors.Join(err, stdin.Close(), questions.Close())
	}
	done := make(chan error, 1)
	go func() {
		err := b.git.Stream(ctx, stdin, stdout, "cat-file", b.option)
		stdin.Close()
		stdout.Close()
		done <- err
	}()
	b.questions, b.answers = questions, bufio.NewReaderSize(answers, 64<<10)
	b.end = func() error {
		questions.Close()
		answers.Close()
		return <-done
	}
	return nil
}

func (b *batch) stop() (err error) {
	if b.end != nil {
		err, b.end = b.end(), nil
	}
	return err
}

// size asks about an object of some kind. With --batch, its content comes next.
func (b *batch) size(ctx context.Context, kind, id string) (int64, error) {
	if b.end == nil {
		if err := b.start(ctx); err != nil {
			return 0, err
		}
	}
	var line string
	_, err := b.questions.WriteString(id + "\n")
	if err == nil {
		line, err = b.answers.ReadString('\n')
	}
	if fields := strings.Fields(line); err == nil && len(fields) == 3 && fields[1] == kind {
		return strconv.ParseInt(fields[2], 10, 64)
	}
	return 0, cmp.Or(b.stop(), ctx.Err(), err, fmt.Errorf("the repository lacks the %s %s", kind, id))
}

func (b *batch) read(ctx context.Context, kind, id string, use Use) error {
	size, err := b.size(ctx, kind, id)
	if err != nil {
		return err
	}
	content := &io.LimitedReader{R: b.answers, N: size}
	if err = use(size, content); err != nil || content.N > 0 {
		_ = b.stop() // a new git costs less than the rest of a large file
		return cmp.Or(ctx.Err(), err)
	}
	_, err = b.answers.Discard(len("\n"))
	return err
}

// all returns an object of up to limit bytes.
func (b *batch) all(ctx context.Context, kind, id string, limit int64) (text string, err error) {
	err = b.read(ctx, kind, id, func(size int64, content io.Reader) error {
		if size > limit {
			return damaged("the %s %s has more than %d bytes", kind, id, limit)
		}
		data := make([]byte, size)
		_, err := io.ReadFull(content, data)
		text = string(data)
		return err
	})
	return text, err
}
