package code

import (
	"bytes"
	"strings"
	"testing"

	"github.com/berth/berth/internal/wire"
)

func TestMarkupCountsItsOwnSizeAgainstTheDisplayLimit(t *testing.T) {
	const row = "<tr><td>a&b</td></tr>"
	var output bytes.Buffer
	writer := displayWriter{output: &output, sentBytes: wire.MaxDisplayBytes - 110*len(row)}
	markup := strings.Repeat(row, 100)
	writer.write(wire.CodeDisplay{HTML: markup})
	if writer.droppedCount != 0 || !strings.Contains(output.String(), markup) {
		t.Errorf("dropped %d displays and sent %.100q, expected the markup as it is", writer.droppedCount, output.String())
	}
}
