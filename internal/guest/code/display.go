package code

import (
	"encoding/json/v2"
	"io"
	"strings"

	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

const (
	// The kernels truncate these texts too, but to more bytes, so that their cut cannot expose a part of a secret.
	maxDisplayTextBytes = 1 << 20
	maxErrorTextBytes   = 64 << 10

	maxDisplayCount = 1000
)

// withEscapedVariants returns a set that also masks each secret as a string literal or HTML has it.
func withEscapedVariants(secrets secret.Set) secret.Set {
	if len(secrets) == 0 {
		return nil
	}
	escapes := []string{`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`}
	var variants []secret.Secret
	for _, replacements := range [][]string{
		escapes, append([]string{`"`, `\"`}, escapes...), append([]string{`'`, `\'`}, escapes...), {"&", "&amp;", "<", "&lt;", ">", "&gt;"},
	} {
		variants = append(variants, secrets.WithVariants(strings.NewReplacer(replacements...).Replace)...)
	}
	return secrets.With(variants...)
}

// truncateMiddle returns text, or its two ends if it has more than maxBytes.
func truncateMiddle(text string, maxBytes int) string {
	if len(text) <= maxBytes {
		return text
	}
	return clip.JoinTruncated(text[:maxBytes/2], text[len(text)-maxBytes/2:], int64(len(text)), "")
}

// sanitizeError masks and truncates the texts of failure, which may be nil.
func sanitizeError(failure *wire.CodeError, secrets secret.Set) {
	if failure == nil {
		return
	}
	for _, text := range []*string{&failure.Name, &failure.Value, &failure.Traceback} {
		*text = truncateMiddle(secrets.Mask(*text), maxErrorTextBytes)
	}
}

// displayWriter sends one call's displays, within the limits on their number and size.
type displayWriter struct {
	output  io.Writer
	secrets secret.Set

	sentBytes, sentCount, droppedCount int
}

func (w *displayWriter) write(display wire.CodeDisplay) {
	texts := []*string{&display.Text, &display.HTML, &display.Markdown, &display.LaTeX, &display.SVG, &display.JSON, &display.Table}
	for _, text := range texts {
		*text = w.secrets.Mask(*text)
	}
	for mediaType, text := range display.Extra {
		display.Extra[mediaType] = w.secrets.Mask(text)
	}
	display.Text = truncateMiddle(display.Text, maxDisplayTextBytes)
	line, err := json.Marshal(display, wire.JSONOptions)
	line = append(line, '\n')
	if err != nil || w.sentBytes+len(line) > wire.MaxDisplayBytes || w.sentCount >= maxDisplayCount && !display.IsMainResult {
		w.droppedCount++
		return
	}
	w.sentBytes += len(line)
	w.sentCount++
	_, _ = w.output.Write(line) // fails only if the caller has left
}
