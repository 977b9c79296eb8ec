package patch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/guest/files/text"
)

const (
	diffContext = 3
	// diffLine is the most that a diff shows of one line.
	diffLine = 2000
	// lcs stops after about this many differences, and treats the rest as one.
	lcsMaxEdits = 100
	// maxRounds bounds how often that rest is compared again.
	maxRounds = 200
)

func splitLines(s string) []string {
	return slices.AppendSeq(make([]string, 0, strings.Count(s, "\n")+1), strings.Lines(s))
}

// listChanges lists the runs of lines that differ.
func listChanges(a, b []string) []lcs.Diff {
	rounds := maxRounds
	var compare func(found []lcs.Diff, in lcs.Diff) []lcs.Diff
	compare = func(found []lcs.Diff, in lcs.Diff) []lcs.Diff {
		for _, d := range lcs.DiffLines(a[in.Start:in.End], b[in.ReplStart:in.ReplEnd]) {
			d = lcs.Diff{Start: in.Start + d.Start, End: in.Start + d.End, ReplStart: in.ReplStart + d.ReplStart, ReplEnd: in.ReplStart + d.ReplEnd}
			removed := d.End - d.Start
			added := d.ReplEnd - d.ReplStart
			if d != in && min(removed, added) > 0 && removed+added > lcsMaxEdits/2 && rounds > 0 {
				rounds--
				found = compare(found, d)
			} else {
				found = append(found, d)
			}
		}
		return found
	}
	return compare(nil, lcs.Diff{End: len(a), ReplEnd: len(b)})
}

// Diff writes a unified diff to out, and reports whether it stopped short
// because out had reached limit bytes. An empty name is a file that is not there.
func Diff(out *strings.Builder, limit int, oldName, newName, before, after string) (isTruncated bool) {
	if before == after && oldName == newName {
		return false
	}
	if out.Len() >= limit {
		return true
	}
	for _, header := range [][2]string{{"--- ", oldName}, {"+++ ", newName}} {
		if header[1] == "" {
			header[1] = "/dev/null"
		}
		out.WriteString(header[0] + text.Decode(header[1]) + "\n")
	}
	skipped, a, b := splitDifferingLines(before, after)
	show := func(mark byte, lines []string) {
		for _, line := range lines {
			if out.Len() >= limit {
				isTruncated = true
				return
			}
			body, ended := strings.CutSuffix(line, "\n")
			truncated := clip.Head(body, diffLine)
			out.WriteByte(mark)
			out.WriteString(text.Decode(truncated))
			if len(truncated) < len(body) {
				isTruncated = true
				out.WriteString("…")
			}
			out.WriteByte('\n')
			if !ended {
				out.WriteString("\\ No newline at end of file\n")
			}
		}
	}
	for rest := listChanges(a, b); len(rest) > 0; {
		if out.Len() >= limit {
			return true
		}
		n := 1
		for n < len(rest) && rest[n].Start-rest[n-1].End <= 2*diffContext {
			n++
		}
		first := rest[0]
		last := rest[n-1]
		leadingCount := min(diffContext, first.Start)
		trailingCount := min(diffContext, len(a)-last.End)
		fmt.Fprintf(out, "@@ -%s +%s @@\n", formatLineRange(skipped+first.Start-leadingCount, skipped+last.End+trailingCount),
			formatLineRange(skipped+first.ReplStart-leadingCount, skipped+last.ReplEnd+trailingCount))
		at := first.Start - leadingCount
		for _, c := range rest[:n] {
			show(' ', a[at:c.Start])
			show('-', a[c.Start:c.End])
			show('+', b[c.ReplStart:c.ReplEnd])
			at = c.End
		}
		show(' ', a[at:at+trailingCount])
		rest = rest[n:]
	}
	return isTruncated
}

// splitDifferingLines splits only the part of two texts that a diff shows, and counts the lines before it.
func splitDifferingLines(before, after string) (skipped int, a, b []string) {
	head, tail := measureCommonAffixes(before, after)
	for n := 0; n <= diffContext && head > 0; n++ {
		head = strings.LastIndexByte(before[:head-min(n, 1)], '\n') + 1
	}
	// Where lines repeat, the change may be placed anywhere among them. Splitting
	// up to the end of a short text keeps its context whole.
	for n := 0; tail > 0 && (n <= 2*diffContext || tail < 4<<10); n++ {
		_, rest, _ := strings.Cut(before[len(before)-tail:], "\n")
		tail = len(rest)
	}
	return strings.Count(before[:head], "\n"), splitLines(before[head : len(before)-tail]), splitLines(after[head : len(after)-tail])
}

func formatLineRange(start, end int) string {
	switch end - start {
	case 0:
		return fmt.Sprintf("%d,0", start)
	case 1:
		return fmt.Sprint(start + 1)
	}
	return fmt.Sprintf("%d,%d", start+1, end-start)
}
