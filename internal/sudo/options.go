package sudo

import (
	"fmt"
	"strings"
)

const usage = `usage: sudo [-bEHiknSs] [-u USER] [-g GROUP] [-p PROMPT] [--preserve-env=NAME,...] [NAME=VALUE...] [--] [COMMAND [ARG...]]
       sudo -k | -v | -l [COMMAND [ARG...]]`

// options is a command line.
type options struct {
	user, group string
	// keepAll and keep are about the caller's variables, and set has new ones as NAME=VALUE.
	keepAll   bool
	keep, set []string

	setHome, login, shell, background bool
	// These need no command.
	forget, validate, list, help bool

	command []string
}

var longNames = map[string]byte{
	"user": 'u', "group": 'g', "preserve-env": 'E', "set-home": 'H', "non-interactive": 'n', "login": 'i', "shell": 's',
	"stdin": 'S', "prompt": 'p', "reset-timestamp": 'k', "validate": 'v', "list": 'l', "background": 'b', "help": 'h',
}

func misuse(format string, args ...any) error {
	return fmt.Errorf("%s\n%s", fmt.Sprintf(format, args...), usage)
}

func unsupported(option string) error {
	return misuse("the option %.100s is not supported by Paddock's sudo; leave it out", option)
}

// parse takes options and variables in any order, up to the command.
func parse(args []string) (o options, err error) {
	for len(args) > 0 && o.command == nil && err == nil {
		arg, rest := args[0], args[1:]
		switch {
		case arg == "--":
			o.command = rest
		case strings.HasPrefix(arg, "--"):
			rest, err = o.long(arg, rest)
		case strings.HasPrefix(arg, "-") && arg != "-":
			rest, err = o.short(arg[1:], rest)
		case strings.Index(arg, "=") > 0 && arg[0] != '/':
			o.set = append(o.set, arg)
		default:
			o.command = args
		}
		args = rest
	}
	switch {
	case err != nil, o.help:
		return o, err
	case o.login && o.shell:
		return o, misuse("-i and -s each choose a shell; give only one")
	case o.login && o.keepAll:
		return o, misuse("-i starts from a new environment, which -E would keep; name the variables with --preserve-env=NAME")
	case o.validate && len(o.command) > 0:
		return o, misuse("-v takes no command")
	case len(o.command) == 0 && !o.login && !o.shell && !o.forget && !o.validate && !o.list:
		return o, misuse("name a command, or ask for a shell with -i or -s")
	}
	return o, nil
}

func (o *options) long(arg string, rest []string) ([]string, error) {
	name, value, hasValue := strings.Cut(arg[2:], "=")
	switch letter := longNames[name]; {
	case letter == 0:
		return nil, unsupported("--" + name)
	case letter == 'h':
		o.help = true
		return rest, nil
	case !hasValue:
		return o.short(string(letter), rest)
	case letter == 'E':
		o.keep = append(o.keep, strings.Split(value, ",")...)
		return rest, nil
	case letter == 'u', letter == 'g', letter == 'p':
		return o.short(string(letter), append([]string{value}, rest...))
	}
	return nil, misuse("--%s takes no value", name)
}

func (o *options) short(letters string, rest []string) ([]string, error) {
	// With no password to ask for, -n, -S and -p have nothing to change.
	flags := map[rune]*bool{
		'E': &o.keepAll, 'H': &o.setHome, 'i': &o.login, 's': &o.shell, 'b': &o.background,
		'k': &o.forget, 'v': &o.validate, 'l': &o.list, 'n': new(bool), 'S': new(bool),
	}
	for i, letter := range letters {
		if value := map[rune]*string{'u': &o.user, 'g': &o.group, 'p': new(string)}[letter]; value != nil {
			if *value = letters[i+1:]; *value == "" && len(rest) > 0 {
				*value, rest = rest[0], rest[1:]
			}
			if *value == "" && letter != 'p' {
				return nil, misuse("-%c needs a name, or # and a number", letter)
			}
			break
		} else if flags[letter] == nil {
			return nil, unsupported("-" + string(letter))
		}
		*flags[letter] = true
	}
	return rest, nil
}
