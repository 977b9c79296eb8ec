package sdktest

import (
	"fmt"
	"regexp"
	"strings"
)

var snakeCaseBoundary = regexp.MustCompile(`_[a-z]`)

// matcher compares values as the header of scenarios.yaml describes.
type matcher struct{ usesCamelCase bool }

// convertKey returns the SDK's spelling of a field's name. A key that starts in upper case is the user's, and must not change.
func (m matcher) convertKey(key string) string {
	if !m.usesCamelCase || key[:1] != strings.ToLower(key[:1]) {
		return key
	}
	return snakeCaseBoundary.ReplaceAllStringFunc(key, func(boundary string) string { return strings.ToUpper(boundary[1:]) })
}

// compare returns the first difference between a parsed JSON value and its expected form.
func (m matcher) compare(actual, expected any) error {
	switch expected := expected.(type) {
	case map[string]any:
		fields, _ := actual.(map[string]any)
		for key, expectedField := range expected {
			if err := m.compare(fields[m.convertKey(key)], expectedField); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
		}
		return nil
	case []any:
		items, isList := actual.([]any)
		if !isList || len(items) != len(expected) {
			return fmt.Errorf("got %.2000v, expected %d items", actual, len(expected))
		}
		for index, item := range items {
			if err := m.compare(item, expected[index]); err != nil {
				return fmt.Errorf("item %d: %w", index, err)
			}
		}
		return nil
	case string:
		text, isText := actual.(string)
		if pattern, isPattern := strings.CutPrefix(expected, "~"); isPattern && isText && regexp.MustCompile(pattern).MatchString(text) {
			return nil
		}
	case int:
		return m.compare(actual, float64(expected))
	}
	if actual != expected {
		return fmt.Errorf("got %.2000s, expected %#v", fmt.Sprintf("%#v", actual), expected)
	}
	return nil
}
