package database

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// maxDumpBytes counts after decompression.
	maxDumpBytes  = 4 << 30
	byteOrderMark = "\xef\xbb\xbf"
)

// restore runs a dump as the environment's role, so it can do nothing that the application could not.
func restore(ctx context.Context, role target, files *buildfiles.Files, name string) error {
	c, err := role.dial(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	resolved, err := files.Resolve(path.Clean(name))
	if err == nil {
		err = files.Open(resolved, func(_ int64, content io.Reader) error {
			text, err := plainText(content, maxDumpBytes)
			if err != nil {
				return err
			}
			return c.runScript(ctx, text)
		})
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return sandbox.Exhausted.At("database.dump", "the dump %s was not loaded in time; make it smaller, or use a template", name)
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, fs.ErrNotExist):
		return sandbox.Invalid.At("database.dump", "the code has no file %s; commit the dump, or correct database.dump", name)
	}
	return sandbox.Invalid.At("database.dump", "the dump %s: %.1000s", name, sandbox.Plain(err.Error()))
}

// notText has the first bytes of what is taken for a dump, and the fix.
var notText = map[string]string{
	"PGDMP":            "it is in pg_dump's custom format; convert it with pg_restore --file=seed.sql, or use pg_dump --format=plain",
	"toc.dat\x00":      "it is in pg_dump's tar format; convert it with pg_restore --file=seed.sql, or use pg_dump --format=plain",
	"\x28\xb5\x2f\xfd": "it is compressed with zstd; use gzip, or none",
	"\x04\x22\x4d\x18": "it is compressed with lz4; use gzip, or none",
	"\xfd7zXZ":         "it is compressed with xz; use gzip, or none",
	"\xff\xfe":         "it is in UTF-16; write it with pg_dump --file, not with PowerShell's >",
	"\xfe\xff":         "it is in UTF-16; save it as UTF-8",
	"version https://": "it is a Git LFS pointer; run git lfs pull",
}

func plainText(content io.Reader, limit int64) (io.Reader, error) {
	in := bufio.NewReader(content)
	begins := func(magic string) bool {
		start, _ := in.Peek(len(magic)) // the reader returns its error again
		return string(start) == magic
	}
	if begins("\x1f\x8b") {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("decompress it: %w", err)
		}
		in = bufio.NewReader(unzipped)
	}
	for magic, fix := range notText {
		if begins(magic) {
			return nil, errors.New(fix)
		}
	}
	if begins(byteOrderMark) {
		_, _ = in.Discard(len(byteOrderMark)) // they have been peeked at
	}
	return &bounded{in, limit}, nil
}

type bounded struct {
	io.Reader
	left int64
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if b.left -= int64(n); b.left < 0 {
		return 0, errors.New("it holds over 4 GiB; use a template for that much")
	} else if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it is cut short; make it again")
	}
	return n, err
}

func (c session) runScript(ctx context.Context, text io.Reader) error {
	s := newScript(text, func() bool { return c.ParameterStatus("standard_conforming_strings") == "off" })
	for {
		st, err := s.next()
		switch {
		case errors.Is(err, io.EOF) && c.TxStatus() != 'I':
			return errors.New("it ends within a transaction, which would be lost; add COMMIT")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		line, sql := st.line, string(st.text)
		switch {
		case st.begins("CREATE", "DATABASE"), st.begins("DROP", "DATABASE"), st.begins("CREATE", "ROLE"):
			return &scriptError{line, "it reaches beyond the environment's database; dump one database, with pg_dump and without --create"}
		case st.isForElsewhere():
		case st.begins("CREATE", "SCHEMA", "PUBLIC") && len(st.first) == 3:
			err = c.exec(ctx, "CREATE SCHEMA IF NOT EXISTS public")
		case st.copies:
			_, err = c.CopyFrom(ctx, s.rows(), sql)
		default:
			err = c.exec(ctx, sql)
		}
		if s.err != nil {
			return s.err
		} else if err != nil {
			return blame(line, sql, err)
		}
	}
}

// isForElsewhere is true of what names the roles of the server that was dumped, or a setting that older ones lack.
func (s *statement) isForElsewhere() bool {
	return s.begins("GRANT") || s.begins("REVOKE") || s.begins("ALTER", "DEFAULT", "PRIVILEGES") ||
		s.begins("ALTER") && s.fromEnd(2) == "OWNER" && s.fromEnd(1) == "TO" && !s.renamesOwner() ||
		s.begins("SET", "SESSION", "AUTHORIZATION") || s.begins("COMMENT", "ON", "EXTENSION") || s.begins("SET", "TRANSACTION_TIMEOUT")
}

// renamesOwner tells RENAME COLUMN owner TO x, and its like, from a change of owner.
func (s *statement) renamesOwner() bool {
	return s.fromEnd(3) == "RENAME" || s.fromEnd(4) == "RENAME"
}

func blame(line int, sql string, err error) error {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return &scriptError{line, err.Error()}
	}
	before := e.Position - 1 // in characters
	for _, c := range sql {
		if before--; before < 0 {
			break
		} else if c == '\n' {
			line++
		}
	}
	message := fmt.Sprintf("%.300s", e.Message)
	if e.Where != "" {
		message += fmt.Sprintf(" (%.200s)", e.Where)
	}
	if e.Code == stateNoPrivilege {
		message += "; a dump runs as the environment's own role, so leave this out, or use a template"
	}
	return &scriptError{line, message}
}
