package e2b

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// defaultPageSize is E2B's.
const defaultPageSize = 100

// parseQueryNumber returns the query parameter name, which must not be negative, or fallback if it is absent.
func parseQueryNumber(r *http.Request, name string, fallback int) (int, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return fallback, nil
	}
	number, err := strconv.Atoi(text)
	if err != nil || number < 0 {
		return 0, newInvalidError("%s is %.40q, and must be a whole number that is not negative", name, text)
	}
	return number, nil
}

// parseQueryList returns the values of a parameter that may be repeated, or separated by commas.
func parseQueryList(r *http.Request, name string) []string {
	return strings.FieldsFunc(strings.Join(r.URL.Query()[name], ","), func(character rune) bool { return character == ',' })
}

// formatSortKey returns a key that orders by time as text, and is unique if id is.
func formatSortKey(created time.Time, id string) string {
	return fmt.Sprintf("%020d %s", created.UnixNano(), id)
}

// writePage responds with the page of items that the query selects, newest first unless its order is asc.
// The next token is the last item's sort key, so an item that exists throughout is on exactly one page.
func writePage[Item any](w http.ResponseWriter, r *http.Request, items []Item, defaultLimit int, getSortKey func(Item) string) error {
	limit, err := parseQueryNumber(r, "limit", 0)
	if err != nil {
		return err
	}
	limit = cmp.Or(limit, defaultLimit)
	previousKey, err := base64.RawURLEncoding.DecodeString(r.URL.Query().Get("nextToken"))
	if err != nil {
		return newInvalidError("nextToken %.80q is not the X-Next-Token of an earlier page", r.URL.Query().Get("nextToken"))
	}
	direction, isKnown := map[string]int{"": -1, "desc": -1, "asc": 1}[r.URL.Query().Get("order")]
	if !isKnown {
		return newInvalidError("order is %.40q, and must be asc or desc", r.URL.Query().Get("order"))
	}
	page := slices.DeleteFunc(append([]Item{}, items...), func(item Item) bool {
		return len(previousKey) > 0 && direction*strings.Compare(getSortKey(item), string(previousKey)) <= 0
	})
	slices.SortFunc(page, func(a, b Item) int { return direction * strings.Compare(getSortKey(a), getSortKey(b)) })
	if len(page) > limit {
		page = page[:limit]
		w.Header().Set("X-Next-Token", base64.RawURLEncoding.EncodeToString([]byte(getSortKey(page[limit-1]))))
	}
	writeJSON(w, http.StatusOK, page)
	return nil
}

// parseMetadataFilter reads a query string whose keys and values the SDKs have percent-encoded twice.
func parseMetadataFilter(text string) (map[string]string, error) {
	pairs, err := url.ParseQuery(text)
	if err != nil {
		return nil, newInvalidError("the metadata filter is not a query string: %v", err)
	}
	filter := map[string]string{}
	for encodedKey := range pairs {
		key, keyErr := url.PathUnescape(encodedKey)
		value, valueErr := url.PathUnescape(pairs.Get(encodedKey))
		if keyErr != nil || valueErr != nil {
			return nil, newInvalidError("the metadata filter %.80q is not percent-encoded", encodedKey)
		}
		filter[key] = value
	}
	return filter, nil
}

// sandboxFilter is the part of a list's query that labels do not cover.
type sandboxFilter struct {
	states       []string
	templateID   string
	startedAfter time.Time
}

func parseSandboxFilter(r *http.Request) (filter sandboxFilter, err error) {
	filter.states = parseQueryList(r, "state")
	filter.templateID = r.URL.Query().Get("template")
	if slices.ContainsFunc(filter.states, func(state string) bool { return state != stateRunning && state != statePaused }) {
		return filter, newInvalidError("state is %.80q, and must be %s or %s", strings.Join(filter.states, ","), stateRunning, statePaused)
	}
	if text := r.URL.Query().Get("startedAfter"); text != "" {
		if filter.startedAfter, err = time.Parse(time.RFC3339, text); err != nil {
			return filter, newInvalidError("startedAfter is %.40q, and must be a time in RFC 3339 form", text)
		}
	}
	return filter, nil
}

func (f sandboxFilter) matches(listed listedSandbox) bool {
	templateName, _, _ := strings.Cut(f.templateID, ":")
	return (len(f.states) == 0 || slices.Contains(f.states, listed.State)) && !listed.StartedAt.Before(f.startedAfter) &&
		(f.templateID == "" || f.templateID == listed.TemplateID || templateName == listed.TemplateID)
}

// serveSandboxList serves both versions of the route. The first has no pages, and lists only running sandboxes.
func (h *Handler) serveSandboxList(w http.ResponseWriter, r *http.Request) error {
	filter, err := parseSandboxFilter(r)
	if err != nil {
		return err
	}
	labels, err := parseMetadataFilter(r.URL.Query().Get("metadata"))
	if err != nil {
		return err
	}
	pageSize := defaultPageSize
	if !strings.HasPrefix(r.URL.Path, "/v2/") {
		filter.states = []string{stateRunning}
		pageSize = math.MaxInt
	}
	sandboxes, err := h.listSandboxes(r.Context(), labels)
	if err != nil {
		return err
	}
	var items []listedSandbox
	for _, candidate := range sandboxes {
		if listed := candidate.describe(); filter.matches(listed) {
			items = append(items, listed)
		}
	}
	return writePage(w, r, items, pageSize, func(item listedSandbox) string { return formatSortKey(item.StartedAt, item.SandboxID) })
}
