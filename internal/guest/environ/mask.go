package environ

import (
	"slices"
	"strings"

	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// MaskedSet returns the values to mask in output: the configured ones, past and present, and those of extra that are Masked.
func (v *Values) MaskedSet(extra ...wire.Variable) secret.Set {
	if len(extra) == 0 {
		return v.masked
	}
	return v.buildMaskedSet(extra)
}

func (v *Values) buildMaskedSet(extra []wire.Variable) secret.Set {
	var secrets []secret.Secret
	for _, s := range v.secrets {
		if s.masked {
			secrets = append(secrets, secret.Secret{Name: s.name, Value: []byte(s.value)})
		}
	}
	set := secret.Set(nil).With(append(secrets, secret.FromVariables(extra)...)...)
	// A terminal prints each newline as CRLF.
	return set.WithVariants(func(value string) string { return strings.ReplaceAll(value, "\n", "\r\n") })
}

// HasMaskedValues reports whether any value is masked.
func (v *Values) HasMaskedValues() bool { return len(v.masked) > 0 }

// MaskPreservingLines masks the values in text, and preserves its line numbers.
func (v *Values) MaskPreservingLines(text string) string {
	if !v.HasMaskedValues() {
		return text
	}
	var masked strings.Builder
	writer := v.masked.NewLineWriter(&masked)
	_, _ = writer.Write([]byte(text)) // a Builder cannot fail
	_ = writer.Flush()
	return masked.String()
}

// ListMasks lists what a caller may have been shown in place of a value.
func (v *Values) ListMasks() []string {
	var masks []string
	for _, s := range v.secrets {
		if s.masked {
			masks = append(masks, secret.FormatMask(s.name))
		}
	}
	for name := range v.Unresolved {
		masks = append(masks, secret.FormatMask(name))
	}
	slices.Sort(masks)
	return slices.Compact(masks)
}

// FindMaskedSpans gives the start and end of each masked value in text.
func (v *Values) FindMaskedSpans(text string) [][2]int {
	var spans [][2]int
	for _, s := range v.secrets {
		for at := 0; s.masked; {
			i := strings.Index(text[at:], s.value)
			if i < 0 {
				break
			}
			at += i + len(s.value)
			spans = append(spans, [2]int{at - len(s.value), at})
		}
	}
	return spans
}
