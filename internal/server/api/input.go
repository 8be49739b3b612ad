package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Bounds on a JSON body. A value takes far more room decoded than it does as text.
const (
	maxDepth  = 16
	maxValues = 200_000
)

// unmarshal is json.Unmarshal that refuses what that would silently change or
// pass over. It takes a byte order mark, as a file saved on Windows has.
func unmarshal(data []byte, into any) error {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if _, first := into.(*any); first { // each body is decoded twice, and is checked the first time
		if !utf8.Valid(data) {
			return errors.New("the JSON is not UTF-8; save it as that, and send other bytes as base64")
		}
		c := checker{Decoder: json.NewDecoder(bytes.NewReader(data))}
		c.UseNumber()
		if err := c.value("", 0); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("unexpected end of JSON input")
		} else if err != nil {
			return err
		}
	}
	return json.Unmarshal(data, into)
}

type checker struct {
	*json.Decoder
	values int
}

// value reads one value, which is that of the top-level field named, or lies within it.
func (c *checker) value(field string, depth int) error {
	token, err := c.Token()
	if number, ok := token.(json.Number); ok {
		_, err = number.Float64()
	}
	if c.values++; err != nil {
		return malformed(field, err)
	} else if c.values > maxValues || depth > maxDepth {
		return fmt.Errorf("the field %.80q is too large: a body may hold %d values, nested %d deep", field, maxValues, maxDepth)
	}
	open, ok := token.(json.Delim)
	if !ok {
		return nil
	}
	for seen, inner := make(map[string]bool), field; c.More(); {
		if open == '{' {
			if token, err = c.Token(); err != nil {
				return malformed(inner, err)
			}
			name, _ := token.(string)
			if inner = cmp.Or(field, name); depth == 0 {
				name = strings.ToLower(name) // as the decoder matches fields
			}
			if seen[name] {
				return fmt.Errorf("the field %.80q gives %.80q twice; give it once", inner, name)
			}
			seen[name] = true
		}
		if err := c.value(inner, depth+1); err != nil {
			return err
		}
	}
	_, err = c.Token()
	return err
}

func malformed(field string, err error) error {
	if field == "" {
		return fmt.Errorf("it is not valid JSON: %w", err)
	}
	return fmt.Errorf("the field %.80q, or what follows it, is not valid JSON: %.200w", field, err)
}

// checkQuery refuses what net/url would drop, and a second value that would be passed over.
func checkQuery(raw string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return sandbox.Errorf(sandbox.Invalid, "the query is not valid (%.200v); percent-encode each value", err)
	}
	for name, values := range query {
		if len(values) > 1 && name != "metadata" {
			return sandbox.Invalid.At(fmt.Sprintf("%.80s", name), "the parameter %.80q is given %d times; give it once", name, len(values))
		}
	}
	return nil
}

// checkNoBody refuses what a route would pass over. Some clients always send {}.
func (s *server) checkNoBody(pattern string, r *http.Request) error {
	if s.takesBody[pattern] || r.ContentLength == 0 {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(r.Body, 4<<10))
	var fields map[string]json.RawMessage
	if err == nil && (len(bytes.TrimSpace(data)) == 0 || unmarshal(data, &fields) == nil && len(fields) == 0) && len(data) < 4<<10 {
		return nil
	}
	var field string
	for name := range fields {
		field = fmt.Sprintf("%.80s", name)
	}
	return sandbox.Invalid.At(field, "this route takes no body, and was sent %.80q; /openapi.json lists its parameters", data)
}
