package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"
)

func (a *app) printJSON(v any) error {
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

// printResult prints value as JSON, or else a line about it.
func (a *app) printResult(value any, format string, args ...any) error {
	if a.json {
		return a.printJSON(value)
	}
	_, err := fmt.Fprintln(a.stdout, escapeControls(fmt.Sprintf(format, args...)))
	return err
}

// printIfJSON takes the results of a call whose verb prints nothing without --json.
func (a *app) printIfJSON(value any, err error) error {
	if err != nil || !a.json {
		return err
	}
	return a.printJSON(value)
}

// printTable aligns rows in columns.
func (a *app) printTable(rows [][]string) error {
	w := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = escapeControls(cell)
		}
		_, _ = fmt.Fprintln(w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	return w.Flush()
}

// isTerminal reports whether stream, which is one of the standard streams, is a terminal.
func isTerminal(stream any) bool {
	file, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd())) //nolint:gosec // a descriptor fits in an int
}

// printProperties prints rows of a name and a value, and omits those with an empty value.
func (a *app) printProperties(rows [][]string) error {
	return a.printTable(slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))
}

// escapeControls escapes control characters, so that users' text cannot drive the terminal.
func escapeControls(text string) string {
	var b strings.Builder
	for _, c := range text {
		if unicode.IsControl(c) {
			quoted := strconv.QuoteRune(c)
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteRune(c)
		}
	}
	return b.String()
}

func formatYesNo(value bool) string {
	if value {
		return "yes"
	}
	return "no"
}

// formatAge is a short, rough time since t.
func formatAge(t time.Time) string {
	switch d := time.Since(t); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", int(d.Seconds()))
	case d < time.Hour:
		return fmt.Sprintf("%dm", int(d.Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", int(d.Hours()))
	default:
		return fmt.Sprintf("%dd", int(d.Hours()/24))
	}
}

// printPartialResult prints what a verb got done, and then why it did not do the rest.
func (a *app) printPartialResult(done int, failure error, show func() error) error {
	if failure != nil && done == 0 {
		return failure
	}
	if err := show(); err != nil || failure == nil {
		return err
	}
	a.printNotices(failure.Error())
	return exitCode(exitBerthFailed)
}
