package admit

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Callers come, give up, finish starting and leave in any order.
func TestNobodyIsOvertakenAndNoBoundIsPassed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limits := Limits{Capacity: rapid.IntRange(1, 4).Draw(t, "capacity"), Starts: rapid.IntRange(1, 3).Draw(t, "starts"), Queue: rapid.IntRange(1, 5).Draw(t, "queue")}
		q, projects := New(limits), []string{"a", "b", "c"}
		waiting := make(map[string][]chan *Place)
		var running, starting []*Place
		// passed counts, for each project that waits, the turns that others have had since its own.
		passed := make(map[string]int)
		pick := func(from []*Place) int {
			if len(from) == 0 {
				t.Skip()
			}
			return rapid.IntRange(0, len(from)-1).Draw(t, "which")
		}
		t.Repeat(map[string]func(*rapid.T){
			"come": func(t *rapid.T) {
				project := rapid.SampledFrom(projects).Draw(t, "project")
				granted, err := q.join(project)
				if refused := sandbox.CodeOf(err) == sandbox.Full; refused != (len(waiting[project]) == limits.Queue) {
					t.Fatalf("with %d of its own waiting: %v", len(waiting[project]), err)
				} else if !refused {
					waiting[project] = append(waiting[project], granted)
				}
			},
			"give up": func(t *rapid.T) {
				project := rapid.SampledFrom(projects).Draw(t, "project")
				if n := len(waiting[project]); n > 0 {
					q.withdraw(project, waiting[project][n-1])
					waiting[project] = waiting[project][:n-1]
				}
			},
			"started": func(*rapid.T) {
				i := pick(starting)
				starting[i].Started()
				starting = slices.Delete(starting, i, i+1)
			},
			"leave": func(*rapid.T) {
				i := pick(running)
				p := running[i]
				p.Leave()
				p.Leave()
				running, starting = slices.Delete(running, i, i+1), slices.DeleteFunc(starting, func(other *Place) bool { return other == p })
			},
			"": func(t *rapid.T) {
				total := 0
				for _, project := range projects {
					if line := waiting[project]; len(line) > 0 && len(line[0]) > 0 {
						p := <-line[0]
						running, starting, waiting[project] = append(running, p), append(starting, p), line[1:]
						for _, other := range projects {
							passed[other]++
						}
						passed[project] = 0
					}
				}
				for _, project := range projects {
					if total += len(waiting[project]); len(waiting[project]) == 0 {
						passed[project] = 0
					}
					if passed[project] >= len(projects) || slices.ContainsFunc(waiting[project], func(c chan *Place) bool { return len(c) > 0 }) {
						t.Fatalf("a caller of %s was overtaken", project)
					}
				}
				load, hasRoom := q.Load(), len(running) < limits.Capacity && len(starting) < limits.Starts
				if load.Running != len(running) || load.Starting != len(starting) || load.Waiting != total ||
					len(running) > limits.Capacity || len(starting) > limits.Starts || hasRoom && total > 0 {
					t.Fatalf("%d run, %d start and %d wait, and the queue says %+v", len(running), len(starting), total, load)
				}
			},
		})
	})
}

func TestWithNoQueueAFullHostRefusesAtOnce(t *testing.T) {
	q := New(Limits{Capacity: 1, Queue: -1})
	first, err := q.Enter(t.Context(), "a")
	adopted := q.Occupy()
	first.Leave()
	_, full := q.Enter(t.Context(), "a")
	adopted.Leave()
	if _, again := q.Enter(t.Context(), "a"); err != nil || sandbox.CodeOf(full) != sandbox.Full || again != nil {
		t.Errorf("got %v, %v and %v", err, full, again)
	}
}
