package forgetest

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// Deliver sends a delivery to the webhook of a daemon, which must accept it.
func Deliver(t testing.TB, daemon string, d Delivery) {
	t.Helper()
	if status, answer, err := d.Send(t.Context(), http.DefaultClient, daemon+"/v1/webhooks/shop"); err != nil || status != http.StatusAccepted {
		t.Fatalf("the delivery got %d %s, %v", status, answer, err)
	}
}

// Await returns Bot's comment once it has some words. It fails if there are ever two, or if the head fails unexpectedly.
func (f *Forge) Await(t testing.TB, number int, words ...string) (text string) {
	t.Helper()
	poll, timeout := time.NewTicker(10*time.Millisecond), time.After(6*time.Minute)
	defer poll.Stop()
	for {
		switch ours := f.Comments(number, Bot); len(ours) {
		case 0:
		case 1:
			text = ours[0].Body
		default:
			t.Fatalf("there are several comments: %v", ours)
		}
		if text != "" && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
			return text
		} else if p := f.Pull(number); !p.Closed && strings.Contains(text, " failed "+p.Commit) && !slices.Contains(words, "**Failed**") {
			t.Fatalf("want %q in the comment:\n%s", words, text)
		}
		select {
		case <-poll.C:
		case <-timeout:
			t.Fatalf("gave up waiting for %q in the comment:\n%s", words, text)
		}
	}
}

// AwaitURL returns the URL that the comment gives, once the pull request's head serves there.
func (f *Forge) AwaitURL(t testing.TB, number int) string {
	t.Helper()
	text := f.Await(t, number, "**Ready**: <", "Commit `"+f.Pull(number).Commit[:12])
	return regexp.MustCompile(`<(http\S+)>`).FindStringSubmatch(text)[1]
}
