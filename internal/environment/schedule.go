package environment

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	maxSchedule = 256
	minutesADay = 24 * 60
)

// Schedule is the hours of the week in which an environment is meant to be awake. The zero one is all of them.
type Schedule struct {
	windows []window
	zone    *time.Location
}

// window begins on each of its days. Its times are minutes after that day's midnight, so one that runs overnight ends past minutesADay.
type window struct {
	days     week
	from, to int
}

type week [7]bool

// Contains goes by the zone's wall clock, so an hour that daylight saving skips never comes, and one that it repeats comes twice.
func (s Schedule) Contains(t time.Time) bool {
	if len(s.windows) == 0 {
		return true
	}
	t = t.In(s.zone)
	today, minute := t.Weekday(), t.Hour()*60+t.Minute()
	return slices.ContainsFunc(s.windows, func(w window) bool {
		return w.days[today] && w.from <= minute && minute < w.to || w.days[(today+6)%7] && minute+minutesADay < w.to
	})
}

// ParseSchedule reads text such as "Mon-Fri 08:00-12:00, 13:00-19:00; Sat, Sun 22:00-02:00 Europe/Berlin".
// Hours with no days are for every day, days with no hours are whole, and the zone is by default UTC. Empty text is the zero Schedule.
func ParseSchedule(text string) (Schedule, error) {
	if strings.TrimSpace(text) == "" {
		return Schedule{}, nil
	}
	s, err := parseSchedule(text)
	if err != nil {
		return Schedule{}, sandbox.Errorf(sandbox.Invalid, "%v; write hours as in Mon-Fri 08:00-19:00 Europe/Berlin", err)
	}
	return s, nil
}

func parseSchedule(text string) (s Schedule, err error) {
	if len(text) > maxSchedule {
		return s, fmt.Errorf("the schedule is longer than %d bytes", maxSchedule)
	}
	text = strings.Join(strings.Fields(strings.ReplaceAll(text, "–", "-")), " ")
	text = strings.NewReplacer(" - ", "-", " -", "-", "- ", "-").Replace(text)
	s.zone = time.UTC
	cut := strings.LastIndexAny(text, " ,;") + 1
	if last := text[cut:]; last != "" && !isDigit(last[0]) && !beginsWithDay(last) {
		if s.zone, err = findZone(last); err != nil {
			return s, err
		}
		text = text[:cut]
	}
	for part := range strings.SplitSeq(text, ";") {
		windows, err := parseWindows(strings.Fields(strings.ReplaceAll(part, ",", " ")))
		if err != nil {
			return s, err
		}
		s.windows = append(s.windows, windows...)
	}
	if len(s.windows) == 0 {
		return s, errors.New("the schedule has no days and no hours")
	}
	return s, nil
}

// parseWindows gives each range of hours the days that were named last.
func parseWindows(words []string) (windows []window, _ error) {
	days, pending := week{true, true, true, true, true, true, true}, false
	for _, word := range words {
		first, last, isRange := strings.Cut(word, "-")
		if isDigit(word[0]) {
			from, to := parseClock(first), parseClock(last)
			switch {
			case from < 0 || to < 0 || from == minutesADay:
				return nil, fmt.Errorf("%q is not a range of hours", word)
			case from == to:
				return nil, fmt.Errorf("%q ends when it begins, and a whole day is 00:00-24:00", word)
			case to < from:
				to += minutesADay
			}
			windows, pending = append(windows, window{days, from, to}), false
			continue
		}
		if !isRange {
			last = first
		}
		day, end := parseDay(first), parseDay(last)
		if day < 0 || end < 0 {
			return nil, fmt.Errorf("%q is not a day or a range of days", word)
		} else if !pending {
			days, pending = week{}, true
		}
		for days[end] = true; day != end; day = (day + 1) % 7 {
			days[day] = true
		}
	}
	if pending {
		windows = append(windows, window{days, 0, minutesADay})
	}
	return windows, nil
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func beginsWithDay(word string) bool {
	first, _, _ := strings.Cut(word, "-")
	return parseDay(first) >= 0
}

// parseDay takes the first three or more letters of a day's name. It returns -1 for anything else.
func parseDay(text string) time.Weekday {
	for day := time.Sunday; day <= time.Saturday && len(text) >= 3; day++ {
		if strings.HasPrefix(strings.ToLower(day.String()), strings.ToLower(text)) {
			return day
		}
	}
	return -1
}

// parseClock returns the minutes after midnight of 8, 8:30 or 08:30, and -1 for anything else.
func parseClock(text string) int {
	hours, minutes, found := strings.Cut(text, ":")
	if !found {
		minutes = "00"
	}
	h, badHours := strconv.ParseUint(hours, 10, 8)
	m, badMinutes := strconv.ParseUint(minutes, 10, 8)
	if badHours != nil || badMinutes != nil || len(hours) > 2 || len(minutes) != 2 || m > 59 || h*60+m > minutesADay {
		return -1
	}
	return int(h*60 + m)
}

// findZone forgives case. The zones are built into paddockd alone: a client on a machine that has none leaves the name for it to check.
func findZone(name string) (*time.Location, error) {
	if regexp.MustCompile(`^[A-Za-z][-+\w]*(/[-+\w]+){0,2}$`).MatchString(name) && !slices.Contains([]string{"local", "localtime", "posixrules"}, strings.ToLower(name)) {
		for _, spelling := range []string{name, regexp.MustCompile(`[a-z]+`).ReplaceAllStringFunc(strings.ToLower(name), zoneWord), strings.ToUpper(name)} {
			if zone, err := time.LoadLocation(spelling); err == nil {
				return zone, nil
			}
		}
		if _, err := time.LoadLocation("Europe/London"); err != nil {
			return time.UTC, nil //nolint:nilerr // this machine has no zones
		}
	}
	return nil, fmt.Errorf("%q is not a day or a time zone", name)
}

func zoneWord(word string) string {
	switch word {
	case "us", "gmt", "utc":
		return strings.ToUpper(word)
	case "of", "au", "es":
		return word
	}
	return strings.ToUpper(word[:1]) + word[1:]
}
