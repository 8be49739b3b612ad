package environment

import (
	"fmt"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestSchedules(t *testing.T) {
	// 2026-01-05 is a Monday. In 2026 Berlin's clocks go forward on 29 March and back on 25 October, both at 01:00 UTC.
	for text, moments := range map[string]map[string]bool{
		"":                                  {"01-04 03:00": true},
		"Mon-Fri 08:00-19:00":               {"01-05 07:59": false, "01-05 08:00": true, "01-09 18:59": true, "01-09 19:00": false, "01-10 12:00": false},
		"Mon-Fri 08:00-19:00 Europe/Berlin": {"03-27 06:30": false, "03-27 17:30": true, "03-30 06:30": true, "03-30 17:30": false},
		" monday – FRI  8 - 19\teurope/berlin ": {"01-05 07:00": true, "01-05 18:00": false},
		"Fri 22:00-02:00":                       {"01-09 01:00": false, "01-09 23:00": true, "01-10 01:59": true, "01-10 02:00": false, "01-10 23:00": false},
		"Sat 22-2":                              {"01-11 01:00": true},
		"Fri-Mon":                               {"01-11 00:00": true, "01-05 23:59": true, "01-06 00:00": false},
		"Mon,Wed 8-12,13-17, Thurs 9-10":        {"01-07 12:30": false, "01-07 13:00": true, "01-06 09:00": false, "01-08 09:00": true, "01-08 13:00": false},
		"Sat; Mon 8-9; 12-13 utc":               {"01-10 03:00": true, "01-05 03:00": false, "01-06 12:00": true, "01-06 08:00": false},
		"00:00-24:00":                           {"01-05 00:00": true, "01-05 23:59": true},
		"18:00-00:00 america/new_york":          {"01-05 23:00": true, "01-06 05:00": false},
		"9-10 America/Port-au-Prince":           {"01-05 14:00": true},
		"9-10 etc/gmt-2":                        {"01-05 07:00": true},
		"Sun 02:00-03:00 Europe/Berlin":         {"03-29 00:59": false, "03-29 01:00": false, "10-25 00:00": true, "10-25 01:59": true, "10-25 02:00": false},
		"Sat 22:00-06:00 Europe/Berlin":         {"03-29 03:59": true, "03-29 04:00": false, "10-25 04:59": true, "10-25 05:00": false},
	} {
		s, err := ParseSchedule(text)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		for moment, want := range moments {
			if at, err := time.Parse("2006-01-02 15:04", "2026-"+moment); err != nil || s.Contains(at) != want {
				t.Errorf("%q at %s UTC should be %v (%v)", text, moment, want, err)
			}
		}
	}
}

func TestBadSchedulesNameTheirFault(t *testing.T) {
	for text, want := range map[string]string{
		"Mon-Fry 8-19": `"Mon-Fry"`, "Mon 8": `"8"`, "8-25": `"8-25"`, "8:60-9": `"8:60-9"`, "8:5-9": `"8:5-9"`, "24-3": `"24-3"`, "8-8": "ends when it begins", "8am-5pm": `"8am-5pm"`,
		"8-19 Europe/Berln": `"Europe/Berln"`, "8-19 Local": `"Local"`, "8-19 ../x": `"../x"`, "8-19 Europe": `"Europe"`, "UTC 8-19": `"UTC"`, "UTC": "no days", ";,": "no days", "-": `"-"`,
		strings.Repeat("8-9,", 100): "longer than",
	} {
		if _, err := ParseSchedule(text); sandbox.CodeOf(err) != sandbox.Invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, which should say %s", text, err, want)
		}
	}
}

func TestAScheduleHasTheMinutesOfItsWindowsAndNoOthers(t *testing.T) {
	const minutesAWeek = 7 * minutesADay
	rapid.Check(t, func(t *rapid.T) {
		var want [minutesAWeek]bool
		var parts []string
		for range rapid.IntRange(1, 3).Draw(t, "windows") {
			day, more := rapid.IntRange(0, 6).Draw(t, "day"), rapid.IntRange(0, 6).Draw(t, "more days")
			from, length := rapid.IntRange(0, minutesADay-1).Draw(t, "from"), rapid.IntRange(1, minutesADay-1).Draw(t, "length")
			for i := range (more + 1) * length {
				want[((day+i/length)*minutesADay+from+i%length)%minutesAWeek] = true
			}
			to := (from + length) % minutesADay
			parts = append(parts, fmt.Sprintf("%.3s%s%s %d:%02d-%02d:%02d", time.Weekday(day), rapid.SampledFrom([]string{"-", " - "}).Draw(t, "dash"), time.Weekday((day+more)%7), from/60, from%60, to/60, to%60))
		}
		name := rapid.SampledFrom([]string{"UTC", "Europe/Berlin", "America/Los_Angeles", "Australia/Lord_Howe", "Asia/Kathmandu"}).Draw(t, "zone")
		text := strings.Join(parts, rapid.SampledFrom([]string{";", ", ", " "}).Draw(t, "separator")) + " " + name
		s, err := ParseSchedule(rapid.SampledFrom([]string{text, strings.ToLower(text), strings.ToUpper(text)}).Draw(t, "text"))
		zone, _ := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		start := time.Date(2026, 1, rapid.IntRange(1, 365).Draw(t, "start"), 0, rapid.IntRange(0, 10).Draw(t, "minute"), 0, 0, time.UTC)
		for i := 0; i < minutesAWeek; i += 11 {
			at := start.Add(time.Duration(i) * time.Minute)
			if wall := at.In(zone); s.Contains(at) != want[int(wall.Weekday())*minutesADay+wall.Hour()*60+wall.Minute()] {
				t.Fatalf("%q is wrong about %v", text, wall)
			}
		}
	})
}

func FuzzSchedule(f *testing.F) {
	f.Add("Mon-Fri 08:00-12:00, 13:00-19:00; Sat,Sun 22-2 Europe/Berlin")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := ParseSchedule(text)
		if err != nil {
			return
		}
		for i := range 14 * minutesADay {
			if s.Contains(time.Date(2026, 1, 1, 0, i, 0, 0, time.UTC)) {
				return
			}
		}
		t.Fatalf("%q is never awake", text)
	})
}
