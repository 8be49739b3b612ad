package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// notice writes a line to standard error, which is where all but results go.
func notice(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "paddock:", sandbox.Plain(strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")))
}

func (a *app) complain(err error) {
	if problem, ok := errors.AsType[*client.Error](err); ok && a.json {
		_ = json.NewEncoder(os.Stderr).Encode(problem) // there is nowhere else to say it
		return
	}
	words, quoted := sandbox.Unquote(err.Error())
	notice("%s", words)
	for _, line := range quoted {
		fmt.Fprintln(os.Stderr, line)
	}
}

// withQuotes returns a row, and beneath it one for each line of a log that its last cell quotes.
func withQuotes(row ...string) [][]string {
	last := len(row) - 1
	words, quoted := sandbox.Unquote(row[last])
	rows := [][]string{append(row[:last:last], words)}
	for _, line := range quoted {
		rows = append(rows, append(make([]string, last), strings.TrimSpace(line)))
	}
	return rows
}

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// report prints a result as JSON, or else as the rows of a table.
func report[T any](a *app, value T, rows ...[]string) error {
	if a.json {
		return printJSON(value)
	}
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = sandbox.Plain(row[i])
		}
		fmt.Fprintln(w, strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	if err := w.Flush(); err != nil || table.Len() == 0 {
		return err
	}
	_, err := os.Stdout.WriteString(table.String())
	return err
}

// reportEach prints an object for one sandbox named, and an array for several.
func reportEach[T any](a *app, ids []string, results []T, err error) error {
	var printErr error
	if len(ids) > 1 {
		printErr = report(a, results)
	} else if len(results) == 1 {
		printErr = report(a, results[0])
	}
	if printErr != nil {
		return printErr
	}
	return err
}

// span writes a length of time in its largest unit.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%dd", d.Round(day)/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return fmt.Sprintf("%ds", max(0, d/time.Second))
}

func when(t time.Time) string { return t.Local().Format(time.DateTime) }

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func secondsText(seconds float64) string { return sandbox.FormatSpan(duration(seconds)) }
