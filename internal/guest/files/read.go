package files

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/clip"
	"github.com/berth/berth/internal/guest/files/rawfile"
	"github.com/berth/berth/internal/guest/files/text"
	"github.com/berth/berth/internal/wire"
)

func (c *call) openFile(p wire.PathRef) (f rawfile.File, size int64, err error) {
	path, info, err := c.resolveExisting(p)
	if err == nil {
		err = checkRegular(path, info)
	}
	if err != nil {
		return f, 0, err
	}
	f, err = rawfile.Open(path, os.O_RDONLY, 0)
	return f, info.Size(), err
}

func (c *call) readFile(req wire.ReadRequest) (none wire.None, err error) {
	if req.Offset < 0 || req.Length < 0 {
		return none, wire.Errorf(wire.Invalid, "offset and length cannot be negative, and are %d and %d", req.Offset, req.Length)
	}
	f, _, err := c.openFile(req.PathRef)
	if err != nil {
		return none, err
	}
	defer func() { _ = f.Close() }()
	c.stream.Cork()
	out := &rangeWriter{out: c, remaining: cmp.Or(req.Length, math.MaxInt64)}
	if secrets := c.getSecrets(req.PathRef); secrets.HasMaskedValues() {
		// Offsets count what the caller sees, so no range can start inside a value.
		out.skip = req.Offset
		return none, c.copyBuffered(secrets.MaskedSet().NewWriter(out), f)
	}
	if req.Offset > 0 {
		if err := f.MoveTo(req.Offset); err != nil {
			return none, err
		}
	}
	return none, c.copyBuffered(out, f)
}

// rangeWriter passes on one range of what is written to it.
type rangeWriter struct {
	out             io.Writer
	skip, remaining int64
}

func (w *rangeWriter) Write(p []byte) (int, error) {
	skipped := min(w.skip, int64(len(p)))
	part := p[skipped:][:min(w.remaining, int64(len(p))-skipped)]
	w.skip -= skipped
	w.remaining -= int64(len(part))
	_, err := w.out.Write(part)
	if err == nil && w.remaining == 0 {
		err = errLimitReached
	}
	return len(p), err
}

func (c *call) readLines(req wire.LinesRequest) (res wire.LinesResult, err error) {
	if req.Offset == 0 || req.Limit < 1 || req.MaxLine < 1 || req.MaxBytes < 1 || req.MaxBytes > wire.MaxPage {
		return res, wire.Errorf(wire.Invalid, "offset is %d, limit is %d, the line limit is %d bytes and the page limit is %d bytes; "+
			"offset cannot be 0, limits must be positive, and a page is at most %d bytes",
			req.Offset, req.Limit, req.MaxLine, req.MaxBytes, wire.MaxPage)
	}
	f, size, err := c.openFile(req.PathRef)
	if err != nil {
		return res, err
	}
	defer func() { _ = f.Close() }()
	buffer := wire.GetBuffer()
	defer wire.PutBuffer(buffer)
	n, err := f.Read(buffer[:text.SniffSize])
	if err != nil && !errors.Is(err, io.EOF) {
		return res, err
	}
	head := buffer[:n]
	secrets := c.getSecrets(req.PathRef)
	res = wire.LinesResult{Path: []byte(f.Path), Size: size, MediaType: text.MediaType(head)}
	if strings.HasPrefix(res.MediaType, "image/") && size <= wire.MaxImage {
		return res, c.copyBuffered(secrets.MaskedSet().NewWriter(c), io.MultiReader(bytes.NewReader(head), io.LimitReader(f, size-int64(n))))
	}
	if res.MediaType != text.Plain {
		return res, nil
	}

	isUTF16 := text.UTF16Encoding(head) != nil
	page := func(first int) (*pager, error) {
		req.Offset = first
		req.MaxLine = min(req.MaxLine, req.MaxBytes)
		p := &pager{LinesRequest: req}
		content := io.MultiReader(bytes.NewReader(bytes.TrimPrefix(head, []byte(text.BOM))), f)
		if isUTF16 {
			content = text.NewUTF16Reader(content)
		}
		err := c.copyBuffered(secrets.MaskedSet().NewLineWriter(p), content)
		if p.isUnterminated {
			_, _ = p.Write([]byte("\n"))
		}
		return p, err
	}
	if back := req.Offset; back < 0 {
		counted, err := page(math.MaxInt)
		if err = cmp.Or(err, f.MoveTo(int64(n))); err != nil {
			return res, err
		}
		req.Offset = max(1, counted.total+1+back)
	}
	p, err := page(req.Offset)
	res.Text = string(p.page)
	res.First = p.Offset
	res.Count = p.count
	res.Total = p.total
	res.Cut = p.truncatedCount
	return res, err
}

// pager numbers one page of the lines that are written to it, and counts them all.
type pager struct {
	wire.LinesRequest
	page                         []byte
	total, count, truncatedCount int
	isFull, isUnterminated       bool
	// line is the start of the current line, and length is its whole length.
	line   []byte
	length int
}

func (p *pager) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	p.isUnterminated = data[len(data)-1] != '\n'
	if n := bytes.Count(data, []byte("\n")); p.total+n+1 < p.Offset {
		p.total += n
		return len(data), nil
	}
	rest := data
	for len(rest) > 0 && !p.isFull {
		part, after, ended := bytes.Cut(rest, []byte("\n"))
		rest = after
		if p.total+1 >= p.Offset {
			// One byte more than is shown tells where a character ends.
			p.line = append(p.line, part[:min(len(part), p.MaxLine+1-len(p.line))]...)
			p.length += len(part)
			if ended {
				p.endLine()
			}
		}
		if ended {
			p.total++
		}
	}
	p.total += bytes.Count(rest, []byte("\n"))
	return len(data), nil
}

func (p *pager) endLine() {
	if p.length == len(p.line) && bytes.HasSuffix(p.line, []byte("\r")) {
		p.length--
		p.line = p.line[:p.length]
	}
	truncated := clip.Head(p.line, p.MaxLine)
	page := append(strconv.AppendInt(p.page, int64(p.total+1), 10), '|')
	page = append(page, text.Decode(string(truncated))...)
	if len(truncated) < p.length {
		page = fmt.Appendf(page, "… [%d more bytes]", p.length-len(truncated))
	}
	if len(page) >= p.MaxBytes && p.count > 0 {
		p.isFull = true
		return
	}
	if len(truncated) < p.length {
		p.truncatedCount++
	}
	page = append(page, '\n')
	p.page = page
	p.line = p.line[:0]
	p.length = 0
	p.count++
	p.isFull = p.count == p.Limit
}
