package environment

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Finding is about one thing that belongs to an environment which ends.
type Finding = client.ReapFinding

// Report is what a pass of the reaper did, or would do.
type Report []Finding

// Err is nil unless something failed or is stuck.
func (r Report) Err() error {
	count := map[string]int{}
	for _, f := range r {
		count[f.Action]++
	}
	if count[client.ReapFailed]+count[client.ReapStuck] == 0 {
		return nil
	}
	return fmt.Errorf("%d failed and %d stuck; the next pass tries again", count[client.ReapFailed], count[client.ReapStuck])
}

// WriteReport writes a table, and after it what the programs that failed had printed.
func WriteReport(w io.Writer, r Report) error {
	if len(r) == 0 {
		_, err := fmt.Fprintln(w, "Nothing is due.")
		return err
	}
	var logs strings.Builder
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ENVIRONMENT\tKIND\tNAME\tACTION\tDETAIL")
	cell := func(text string) string { return cmp.Or(sandbox.Plain(text), "-") }
	for _, f := range r {
		words, quoted := sandbox.Unquote(f.Detail)
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", cell(f.Environment), cell(f.Kind), cell(f.Name), cell(f.Action), cell(words))
		if len(quoted) > 0 {
			fmt.Fprintf(&logs, "\nThe %s of %s:\n%s\n", cell(f.Kind), cell(f.Environment), strings.Join(quoted, "\n"))
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(w, logs.String())
	return err
}
