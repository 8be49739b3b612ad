package pulls

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/forge"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Bounds on what a comment repeats.
const (
	maxLiteral = 1000
	maxNotices = 10
)

var (
	userInfo = regexp.MustCompile(`://[^/\s]*@`)
	// address also finds much that is none.
	address = regexp.MustCompile(`\d+(\.\d+){3}|\b[[:xdigit:]]{1,4}(:[[:xdigit:]]{0,4}){2,7}`)
	// aboutObject finds KIND/NAME.
	aboutObject = regexp.MustCompile(`(^|: )[A-Z][a-z]\w+/[a-z0-9]`)
	plainURL    = regexp.MustCompile(`^https?://[\w.:/?&=%~\[\]-]+$`)
)

// literal makes any text one span of code on one line. That holds no mention, link or HTML, and begins no quick action of GitLab's.
func literal(text string) string {
	text = strings.Join(strings.Fields(strings.ReplaceAll(sandbox.Plain(text), "`", "'")), " ")
	return fmt.Sprintf("`%.*s`", maxLiteral, cmp.Or(text, "?"))
}

// causeOf is what the pull request's readers may know of an error. An application's log stays out, and so does all that was not written for a user.
func (l *look) causeOf(err error) string {
	switch {
	case sandbox.CodeOf(err) == sandbox.Internal:
		return "the daemon met an error, which is in its log"
	case !l.head.Private && !isAboutCode(err):
		return "the cause lies outside the code, and is in the daemon's log"
	}
	return withoutLog(err.Error())
}

// isAboutCode is false for an error that may describe the operator's servers, files or settings.
func isAboutCode(err error) bool {
	if code := sandbox.CodeOf(err); code != sandbox.Refused {
		return code == sandbox.Invalid || code == sandbox.NotFound
	}
	return sandbox.FieldOf(err) == "spec.quota" || strings.HasSuffix(sandbox.FieldOf(err), "approved") || aboutObject.MatchString(err.Error())
}

// message is literal for what the daemon or a cluster has said, which may name the addresses of a private network.
func (l *look) message(text string) string {
	if !l.head.Private {
		text = address.ReplaceAllStringFunc(text, func(found string) string {
			trimmed := strings.Trim(found, ":")
			for _, candidate := range []string{found, trimmed} {
				if a, err := netip.ParseAddr(candidate); err == nil && !a.IsUnspecified() {
					return strings.Replace(found, candidate, "ADDRESS", 1)
				}
			}
			return found
		})
		if db := l.service.File.Database; db != nil && strings.Contains(db.Host, ".") {
			text = strings.ReplaceAll(text, db.Host, "ADDRESS")
		}
	}
	return literal(withoutLog(text))
}

func withoutLog(message string) string {
	words, log := sandbox.Unquote(message)
	if words = fmt.Sprintf("%.*s", maxLiteral-50, userInfo.ReplaceAllString(words, "://")); len(log) > 0 {
		words += " (the output is in the daemon's log)"
	}
	return words
}

func (l *look) text() string {
	again := fmt.Sprintf("A push deploys it again, and so does a comment `%s %s` by somebody with write access.", forge.CommandWord, deployWord)
	var parts []string
	switch commit := short(l.Commit); {
	case l.Phase == waiting:
		parts = []string{"**Waiting for approval.** This code comes from a fork. To deploy it, somebody with write access, other than its author, writes this as a new comment:",
			fmt.Sprintf("`%s %s %s`", forge.CommandWord, approveWord, l.head.Commit)}
	case l.Phase == deploying:
		parts = []string{fmt.Sprintf("**Deploying** %s of %s.", commit, literal(l.head.Branch))}
		if l.Cause != "" {
			parts = append(parts, "It will be tried again: "+l.message(l.Cause))
		}
	case l.Phase == failed:
		parts = []string{fmt.Sprintf("**Failed** to deploy %s: %s", commit, l.message(cmp.Or(l.Cause, "the cause is in the daemon's log"))), again}
	case l.Phase == expired:
		parts = []string{"**Expired**, or removed by hand. " + again}
	case l.Phase == removed && l.exists:
		parts = []string{"**Being removed**, since " + l.Cause + ". The daemon's log says what is left."}
	case l.Phase == removed:
		parts = []string{"**Removed**, since " + l.Cause + "."}
	case l.env.State == environment.Failed:
		parts = []string{fmt.Sprintf("**Failed** after %s was deployed: %s", commit, l.message(l.env.Reason)), again}
	}
	parts = append(parts, l.serving()...)
	if notices := slices.Concat(l.Notices, l.env.Notices); l.Phase == ready || l.Phase == failed {
		for _, notice := range notices[:min(len(notices), maxNotices)] {
			parts = append(parts, "- "+l.message(notice))
		}
	}
	return l.mark() + fmt.Sprintf(markedAttempt, l.Phase, cmp.Or(l.Commit, "none"), l.Command, l.AsOf) + "\n\n#### Paddock environment\n\n" + strings.Join(parts, "\n\n")
}

// serving tells of the version that serves, if one does.
func (l *look) serving() []string {
	e := l.env
	if l.isGone() || l.Phase == removed || e.Commit == "" || e.State == environment.Failed {
		return nil
	}
	lead, where := "Still serving", "no URL"
	if l.Phase == ready {
		lead = "**Ready**"
	}
	bare, _, hasToken := strings.Cut(e.URL, "?")
	withheld := hasToken && !l.head.Private && !l.PublicLinks
	if withheld {
		e.URL = bare
	}
	if plainURL.MatchString(e.URL) {
		where = "<" + e.URL + ">"
	} else if e.URL != "" {
		where = literal(e.URL)
	}
	if withheld {
		where += " (it needs a token, which this public comment leaves out; `paddock env ls` prints the whole URL)"
	}
	return []string{lead + ": " + where, fmt.Sprintf("Commit %s, as %s, until %s.", short(e.Commit), literal(e.Name), e.ExpiresAt.UTC().Format("2 Jan 2006 15:04 UTC"))}
}

func short(commit string) string { return literal(commit[:min(len(commit), 12)]) }
