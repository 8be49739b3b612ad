package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// value is a flag that set parses. kind names its argument in help.
type value struct {
	kind string
	set  func(string) error
}

func (v value) Type() string          { return v.kind }
func (v value) Set(text string) error { return v.set(text) }
func (value) String() string          { return "" }

func parsed[T any](kind string, into *T, parse func(string) (T, error)) value {
	return value{kind, func(text string) (err error) {
		*into, err = parse(text)
		return err
	}}
}

func parseSeconds(text string) (float64, error) {
	d, err := sandbox.ParseSpan(text)
	return d.Seconds(), err
}

// parseSpan is parseSeconds for a clock, which cannot be turned off.
func parseSpan(text string) (float64, error) {
	seconds, err := parseSeconds(text)
	if err != nil || seconds < 1 {
		return 0, errors.New("write a duration from 1s to 365d, such as 90s, 15m or 1h30m")
	}
	return seconds, nil
}

func parseCPUs(text string) (float64, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(n > 0 && n < 1e9) {
		return 0, errors.New("write a number above zero, such as 2 or 0.5")
	}
	return n, nil
}

func parseCount(text string) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || n < 1 {
		return 0, errors.New("write a whole number above zero, such as 512")
	}
	return n, nil
}

func parseProcess(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%q is not a process; give a number from the PROC column of paddock ps", text)
	}
	return n, nil
}

// pairs collects KEY=VALUE flags. bare gives the value of a KEY that stands alone.
func pairs(into *map[string]string, bare func(key string) (string, error)) value {
	return value{"K=V", func(text string) (err error) {
		key, value, found := strings.Cut(text, "=")
		if key == "" {
			return errors.New("write KEY=VALUE")
		} else if !found {
			if value, err = bare(key); err != nil {
				return err
			}
		}
		if *into == nil {
			*into = make(map[string]string)
		}
		(*into)[key] = value
		return nil
	}}
}

func envValue(into *map[string]string) value {
	return pairs(into, func(key string) (string, error) {
		value, ok := os.LookupEnv(key)
		if !ok {
			return "", fmt.Errorf("%s is not set here; write %[1]s=VALUE", key)
		} else if checkText([]string{value}) != nil {
			return "", fmt.Errorf("the value of %s is not UTF-8; copy it in as a file", key)
		}
		return value, nil
	})
}

func metadataValue(into *map[string]string) value {
	return pairs(into, func(string) (string, error) { return "", errors.New("write KEY=VALUE") })
}

// absolute also expands a leading ~, which a shell leaves alone after an =.
func absolute(path string) (string, error) {
	if rest, ok := strings.CutPrefix(path, "~"); ok && (rest == "" || rest[0] == '/') {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	return filepath.Abs(path)
}

func parseMount(text string) (m client.Mount, err error) {
	if m, err = config.SplitMount(text); err != nil {
		return m, err
	}
	if m.Source, err = absolute(m.Source); err != nil {
		return m, err
	}
	m.Target = cmp.Or(m.Target, m.Source)
	if strings.HasPrefix(m.Target, "~/") { // the shell expands only the first of two
		m.Target, err = absolute(m.Target)
	}
	return m, err
}
