package backend

import (
	"cmp"
	"fmt"
	"strings"
)

// LabelValue makes text safe as the value of a label on any engine.
func LabelValue(text string) string {
	safe := strings.Map(func(c rune) rune {
		if c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '.' || c == '-' {
			return c
		}
		return '_'
	}, text)
	return cmp.Or(safe[:min(len(safe), 63)], "unknown")
}

// FormatLabel, on an engine's objects, has the version of their names, labels and mounts.
const FormatLabel, Format = "berth-format", "1"

// CheckFormat refuses an object that a later Berth created. One without the label is of the first format.
func CheckFormat(name string, labels map[string]string) error {
	if format := labels[FormatLabel]; format != "" && format != Format {
		return fmt.Errorf("%s has format %.20s, which needs a newer Berth", name, format)
	}
	return nil
}
