package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/choose"
)

// question is asked until set accepts the reply. An empty reply keeps the default.
type question struct {
	text string
	set  func(string) error
	// refines is set if it can only tell a container from the host.
	refines bool
}

const needsQuestion = `Does it need any of these?
  host-gui             screen capture, or a desktop browser
  windows, macos       that operating system
  kernel, nested-virt  kernel modules or settings; virtual machines of its own
  cluster              real neighbour services, ingress or data
  crds                 Kubernetes operators or CRDs
  cluster-tests        a cluster for integration tests
  cluster-upgrade      changes to nodes, CNI or the Kubernetes version
Name them, with commas between [none]`

// interview asks for what the flags of choose would say.
func interview(in io.Reader) (a choose.Answers, err error) {
	yes := func(into *bool) func(string) error { return parsed("", into, parseYes).set }
	count := func(into *int) func(string) error { return parsed("", into, parseHowMany).set }
	replies := bufio.NewScanner(in)
	for _, q := range []question{
		{text: "Did a person write or review all of the code? Say no if a model or an outsider wrote it,\nor if it acts on text that it fetches [y/N]", set: yes(&a.Trusted)},
		{text: needsQuestion, set: someOf(&a.Needs, choose.Needs)},
		{text: "How many copies run at once? [1]", set: count(&a.Copies)},
		{text: "Must the code stay off laptops (location), or must you run the servers (operator)? [none]", set: someOf(&a.Constraints, choose.Constraints)},
		{text: "Must it run the same way on every machine? [y/N]", set: yes(&a.Reproducible)},
		{"How many people work on it? [1]", count(&a.TeamSize), true},
		{"Do they use several operating systems? [y/N]", yes(&a.MultiOS), true},
		{"Will it last more than six months? [y/N]", yes(&a.LongLived), true},
		{"Do you worry that a coding agent will change the host? [y/N]", yes(&a.GuardHost), true},
	} {
		if q.refines && !choose.Decide(a).IsDefault() {
			break
		} else if err := q.ask(replies); err != nil {
			return a, err
		}
	}
	fmt.Fprintln(os.Stderr)
	return a, nil
}

func (q question) ask(replies *bufio.Scanner) error {
	for text := q.text; ; text = text[strings.LastIndexByte(text, '\n')+1:] {
		if fmt.Fprint(os.Stderr, text, " "); !replies.Scan() {
			fmt.Fprintln(os.Stderr)
			return cmp.Or(replies.Err(), errors.New("the input ended before the last answer; answer each question, or use the flags in paddock choose --help"))
		}
		reply := strings.TrimSpace(replies.Text())
		if reply == "" {
			return nil
		}
		err := q.set(reply)
		if err == nil {
			return nil
		}
		notice("%v", err)
	}
}

func someOf[T ~string](into *[]T, known []T) func(string) error {
	return func(text string) error {
		if yes, err := parseYes(text); err == nil && !yes || strings.EqualFold(text, "none") {
			return nil
		}
		return listOf("", into, known).set(text)
	}
}

func parseYes(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "y", "yes":
		return true, nil
	case "n", "no":
		return false, nil
	}
	return false, errors.New("answer y or n")
}
