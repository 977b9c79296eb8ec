package image

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

// progressPrinter prints each permanent line once. On a terminal it also shows the latest transient line below them.
type progressPrinter struct {
	output io.Writer
	// columnCount is the width of the terminal, or 0 if output is not one.
	columnCount      int
	hasTransientLine bool
}

func newProgressPrinter(output io.Writer) *progressPrinter {
	printer := &progressPrinter{output: cmp.Or(output, io.Discard)}
	if file, isFile := output.(*os.File); isFile && os.Getenv("TERM") != "dumb" {
		printer.columnCount, _, _ = term.GetSize(int(file.Fd())) // an error means that it is not a terminal
	}
	return printer
}

func (p *progressPrinter) printEvent(event Event) {
	p.clearLine()
	if !event.IsTransient {
		_, _ = fmt.Fprintln(p.output, "berth:", event.Progress)
	} else if p.columnCount > 0 {
		_, _ = fmt.Fprintf(p.output, "%.*s", p.columnCount-1, "berth: "+event.Progress)
		p.hasTransientLine = true
	}
}

func (p *progressPrinter) clearLine() {
	if p.hasTransientLine {
		_, _ = io.WriteString(p.output, "\r\x1b[K")
		p.hasTransientLine = false
	}
}
