//go:build !race

// Package engine is all of paddock-render, and the only package that imports Helm or kustomize. It works on files in memory.
// The tests of package render run it as a program.
package engine

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/paddock-sandbox/paddock/internal/environment/render/exchange"
)

// Serve answers one request. It confines the whole process for good, before it reads any file.
func Serve(in io.Reader, out io.Writer) error {
	input := bufio.NewReaderSize(in, 64<<10)
	var req exchange.Request
	if line, err := input.ReadBytes('\n'); err != nil || json.Unmarshal(line, &req) != nil || req.Version != exchange.Version {
		return fmt.Errorf("the request is not of version %d; install Paddock's programs together", exchange.Version)
	}
	if err := confine(req.Limits); err != nil {
		return err
	}
	log.SetOutput(io.Discard) // Helm's warnings would crowd out the cause of a crash
	files, err := readTree(input)
	if err != nil {
		return fmt.Errorf("read the files: %w", err)
	}
	reply := exchange.Reply{Version: exchange.Version}
	if reply.Objects, err = render(req, files); err != nil {
		reply.Objects, reply.Error = nil, fmt.Sprintf("%.16000s", err)
	}
	answer := json.NewEncoder(out)
	answer.SetEscapeHTML(false)
	return answer.Encode(reply)
}

func render(req exchange.Request, files tree) ([]json.RawMessage, error) {
	var texts []text
	var err error
	switch {
	case req.Chart != "":
		texts, err = renderChart(req, files)
	case req.Kustomize != "":
		texts, err = renderKustomization(req, files)
	default:
		for _, name := range req.Manifests {
			texts = append(texts, text{file: name, yaml: string(files[name])})
		}
	}
	if err != nil {
		return nil, err
	}
	return objectsOf(texts)
}

// tree has the content of each file, by its name from the top of the code.
type tree map[string][]byte

func readTree(r io.Reader) (tree, error) {
	files := make(tree)
	for archive := tar.NewReader(r); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		} else if files[h.Name], err = io.ReadAll(archive); err != nil {
			return nil, err
		}
	}
}

func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\uFEFF")) }
