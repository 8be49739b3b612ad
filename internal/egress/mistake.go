package egress

import (
	"errors"
	"strings"
)

// mistake is why a text was refused, and what to write instead.
type mistake struct {
	cause, form string
	// isExample is set if what was meant is not known.
	isExample bool
}

func corrected(cause, form string) error { return mistake{cause: cause, form: form} }

func suchAs(cause, form string) error { return mistake{cause, form, true} }

func (m mistake) Error() string {
	form := m.form
	if strings.Contains(form, " ") {
		form = "'" + form + "'"
	}
	if m.isExample {
		form = "one such as " + form
	}
	return m.cause + "; write " + form
}

// around adds to a correction what stood before and after the part that was wrong.
func around(before string, err error, after string) error {
	if m, ok := errors.AsType[mistake](err); ok {
		m.form = before + m.form + after
		return m
	}
	return err
}

// settle makes sure that a correction passes check, also where the text had several mistakes.
func settle(err error, check func(form string) error, example string) error {
	m, ok := errors.AsType[mistake](err)
	if !ok {
		return err
	}
	for range 4 {
		if err = check(m.form); err == nil && len(m.form) <= 2*maxNameBytes {
			return m
		} else if errors.Is(err, errMetadata) {
			return err
		} else if next, ok := errors.AsType[mistake](err); ok {
			m.form, m.isExample = next.form, m.isExample || next.isExample
		}
	}
	return suchAs(m.cause, example)
}

// withoutSecrets drops what may be a user and password, a query or a value.
func withoutSecrets(text string) string {
	if at := strings.LastIndex(text, "@"); at > 0 {
		_, before, _ := cutScheme(text[:at])
		first, _, _ := strings.Cut(before, "@")
		// A scope in a path, or a preset in a list, is no user.
		if strings.Contains(before, ":") || first != "" && !strings.ContainsAny(first[len(first)-1:], "/ ,") {
			if strings.ContainsAny(before, "?#") {
				return "..." // the @ may itself be in a query
			}
			text = text[:at-len(before)] + "..." + text[at:]
		}
	}
	if at := strings.IndexAny(text, "?#="); at >= 0 {
		return text[:at+1] + "..."
	}
	return text
}
