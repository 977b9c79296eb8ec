// Package humanize formats counts, sizes and lists for messages.
package humanize

import (
	"fmt"
	"strings"
)

// FormatCount returns count and noun, which is in the plural unless count is 1. The plural must be regular.
func FormatCount(count int, noun string) string {
	switch {
	case count == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "x"):
		return fmt.Sprintf("%d %ses", count, noun)
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// FormatSize returns byteCount in a binary unit, with one decimal place below 10.
func FormatSize(byteCount int64) string {
	size := float64(byteCount)
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; size >= 1024 && len(units) > 1; units = units[1:] {
		size /= 1024
	}
	if size < 10 && units[0] != "B" {
		return fmt.Sprintf("%.1f %s", size, units[0])
	}
	return fmt.Sprintf("%.0f %s", size, units[0])
}

// FormatList joins the first maxCount items with commas, and counts the others. itemFormat has one verb, such as %q.
func FormatList(itemFormat string, items []string, maxCount int) string {
	listed := make([]string, min(len(items), maxCount))
	for index := range listed {
		listed[index] = fmt.Sprintf(itemFormat, items[index])
	}
	text := strings.Join(listed, ", ")
	if omittedCount := len(items) - len(listed); omittedCount > 0 {
		text += fmt.Sprintf(" and %d more", omittedCount)
	}
	return text
}
