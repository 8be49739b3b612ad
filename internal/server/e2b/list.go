package e2b

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const maxPage = 100

// place is where an item stands in a list. As a page's token it stays good when items come and go.
type place struct {
	at int64
	id string
}

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.at, other.at), cmp.Compare(p.id, other.id))
}

// page sorts items, returns those that limit and nextToken ask for, and sets the header that leads to the rest.
func page[T any](w http.ResponseWriter, query url.Values, items []T, placeOf func(T) place, newestFirst bool) ([]T, error) {
	limit, err := number(query, "limit", maxPage, 1, maxPage)
	if err != nil {
		return nil, err
	}
	order := map[bool]int{true: -1, false: 1}[newestFirst]
	slices.SortFunc(items, func(a, b T) int { return order * placeOf(a).compare(placeOf(b)) })
	if token := query.Get("nextToken"); token != "" {
		digits, id, whole := strings.Cut(token, ".")
		at, err := strconv.ParseInt(digits, 10, 64)
		if !whole || err != nil {
			return nil, sandbox.Errorf(sandbox.Invalid, "nextToken is not one that a page gave; start the list again")
		}
		items = slices.DeleteFunc(items, func(item T) bool { return order*placeOf(item).compare(place{at, id}) <= 0 })
	}
	if int64(len(items)) > limit {
		items = items[:limit]
		last := placeOf(items[limit-1])
		w.Header().Set("X-Next-Token", fmt.Sprint(last.at, ".", last.id))
	}
	return items, nil
}

// filter picks sandboxes. Its zero value picks all.
type filter struct {
	metadata map[string]string
	states   []sandbox.State
	since    time.Time
}

func readFilter(query url.Values) (f filter, err error) {
	if f.metadata, err = readMetadata(query.Get("metadata")); err != nil {
		return f, sandbox.Errorf(sandbox.Invalid, "the metadata to look for is not valid (%.200v); write it as a query, with each key and value escaped", err)
	}
	for name := range strings.FieldsFuncSeq(strings.Join(query["state"], ","), func(r rune) bool { return r == ',' }) {
		if f.states = append(f.states, sandbox.State(name)); !isShown(sandbox.Sandbox{State: sandbox.State(name)}) {
			return f, sandbox.Errorf(sandbox.Invalid, "the state %.40q is unknown; give running or paused", name)
		}
	}
	if query.Has("startedAfter") {
		if f.since, err = time.Parse(time.RFC3339Nano, query.Get("startedAfter")); err != nil {
			return f, sandbox.Errorf(sandbox.Invalid, "startedAfter is not a time; write one such as 2026-01-31T09:00:00Z")
		}
	}
	return f, nil
}

// readMetadata undoes the two further rounds of escaping that the SDKs give it.
func readMetadata(text string) (map[string]string, error) {
	pairs, err := url.ParseQuery(text)
	metadata := make(map[string]string)
	for escaped, values := range pairs {
		key, keyErr := url.PathUnescape(escaped)
		value, valueErr := url.PathUnescape(values[0])
		if _, twice := metadata[key]; twice || len(values) > 1 {
			keyErr = fmt.Errorf("%.80q is given twice", key)
		}
		metadata[key], err = value, cmp.Or(err, keyErr, valueErr)
	}
	return metadata, err
}

func (f filter) picks(box sandbox.Sandbox) bool {
	for key, wanted := range f.metadata {
		if value, has := box.Metadata[key]; !has || value != wanted {
			return false
		}
	}
	return isShown(box) && (len(f.states) == 0 || slices.Contains(f.states, box.State)) && !box.CreatedAt.Before(f.since)
}

func (s *Server) list(w http.ResponseWriter, r *http.Request) error {
	query, queryErr := readQuery(r, "metadata", "state", "startedAfter", "template", "order", "limit", "nextToken")
	f, filterErr := readFilter(query)
	boxes, err := s.Manager.List(r.Context())
	order := cmp.Or(query.Get("order"), "desc")
	if err = cmp.Or(queryErr, filterErr, err); err != nil {
		return err
	} else if order != "asc" && order != "desc" {
		return sandbox.Errorf(sandbox.Invalid, "the order %.40q is unknown; give asc or desc", order)
	}
	boxes = slices.DeleteFunc(boxes, func(box sandbox.Sandbox) bool {
		id, alias := s.templateOf(box)
		return !f.picks(box) || !slices.Contains([]string{"", id, alias}, query.Get("template"))
	})
	if boxes, err = page(w, query, boxes, func(box sandbox.Sandbox) place { return place{box.CreatedAt.UnixNano(), box.ID} }, order == "desc"); err != nil {
		return err
	}
	all := make([]listed, len(boxes))
	for i, box := range boxes {
		all[i] = s.listedOf(r.Context(), box)
	}
	writeJSON(w, http.StatusOK, all)
	return nil
}
