// Package search finds lines and files in a tree.
//
// Workers only count each file's matches. The counts are added up in the order
// of the walk, and just the files that fall on the page are read again for their
// lines. So pages are stable, the total is exact, and memory stays flat.
package search

import (
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/ignore"
)

const (
	workerCount = 2
	// batchSize files go to a worker at once, and the walk runs at most maxPendingBatches ahead of the page.
	batchSize, maxPendingBatches = 32, 16
	// maxNewest bounds how far a search by time is paged, since it holds all before the page.
	maxNewest = 100_000
)

// Job is one search.
type Job struct {
	wire.SearchRequest
	// Root is the request's path, absolute and clean.
	Root    string
	IsDir   bool
	Gate    proc.Gate
	Secrets *environ.Values
}

type file struct {
	path    string
	count   int
	modTime int64
	failed  bool
}

type batch struct {
	files []file
	done  chan struct{}
}

// Run gives one page of results.
func Run(ctx context.Context, job Job) (wire.SearchResult, error) {
	c, err := newCollector(&job)
	if err != nil {
		return wire.SearchResult{}, err
	}
	w := &walker{Job: &job}
	if w.filter, err = newFilter(job.SearchRequest); err != nil {
		return wire.SearchResult{}, err
	}
	group, ctx := errgroup.WithContext(ctx)
	work := make(chan *batch, maxPendingBatches+2)
	ordered := make(chan *batch, maxPendingBatches)
	group.Go(wire.WithRecover(func() error {
		defer close(work)
		defer close(ordered)
		return w.produceBatches(ctx, work, ordered)
	}))
	for range workerCount {
		group.Go(wire.WithRecover(func() error { return job.runWorker(ctx, c.pattern, work) }))
	}
	group.Go(wire.WithRecover(func() error { return c.collect(ctx, ordered) }))
	err = group.Wait()
	c.result.Ignored = w.ignored
	c.result.Unreadable += w.unreadable
	return c.result, err
}

// produceBatches hands each batch to the workers, and to the collector in order.
func (w *walker) produceBatches(ctx context.Context, work, ordered chan<- *batch) error {
	var files []file
	flush := func() error {
		b := &batch{files, make(chan struct{})}
		select {
		case ordered <- b:
			work <- b // which has capacity for all that the collector has yet to finish
			files = make([]file, 0, batchSize)
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	w.onFile = func(path string) error {
		if files = append(files, file{path: path}); len(files) < batchSize {
			return nil
		}
		return flush()
	}
	if !w.IsDir {
		files = []file{{path: w.Root}}
		return flush()
	}
	var rules *ignore.Rules
	err := w.Gate.Do(ctx, func() error {
		if !w.NoIgnore {
			rules = loadParentIgnores(w.Root)
		}
		return nil
	})
	if err == nil {
		err = w.walk(ctx, withTrailingSlash(w.Root), rules)
	}
	if err != nil {
		return err
	}
	return flush()
}

func (j *Job) runWorker(ctx context.Context, p *pattern, work <-chan *batch) error {
	var s *scanner
	for b := range work {
		if s == nil && p != nil {
			s = newScanner(p, j.Secrets)
		}
		err := j.Gate.Do(ctx, func() error {
			for i := range b.files {
				f := &b.files[i]
				if s != nil {
					var err error
					if f.count, err = s.countMatches(ctx, f.path); err != nil && !j.IsDir {
						return err
					}
					f.failed = err != nil
				}
				if j.NewestFirst && (s == nil || f.count > 0) {
					if info, err := os.Lstat(f.path); err == nil {
						f.modTime = info.ModTime().UnixNano()
					}
				}
			}
			return ctx.Err()
		})
		if err != nil {
			return err
		}
		close(b.done)
	}
	return nil
}

// collector makes the page.
type collector struct {
	*Job
	pattern *pattern
	scanner *scanner
	result  wire.SearchResult
	// remainingBytes is how many more bytes the page may hold.
	remainingBytes int
	newest         []file
}

func newCollector(j *Job) (c *collector, err error) {
	j.ByFile = j.ByFile || j.Pattern == ""
	if err := wire.CheckPage(j.Offset, j.Limit); err != nil {
		return nil, err
	}
	switch {
	case j.Context < 0 || j.Context > wire.MaxContext:
		return nil, wire.Errorf(wire.Invalid, "the context must be from 0 to %d lines, not %d", wire.MaxContext, j.Context)
	case j.NewestFirst && (!j.ByFile || j.Offset > maxNewest):
		return nil, wire.Errorf(wire.Invalid, "only files, not lines, are ordered by time, and only the first %d", maxNewest)
	}
	j.Offset = min(j.Offset, math.MaxInt/4) // so that no sum with it overflows
	c = &collector{Job: j, remainingBytes: wire.MaxPage / 2}
	if j.Pattern != "" {
		c.pattern, err = compilePattern(j.SearchRequest)
	}
	return c, err
}

func (c *collector) collect(ctx context.Context, ordered <-chan *batch) error {
	for b := range ordered {
		select {
		case <-b.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		for _, f := range b.files {
			if err := c.addResult(ctx, f); err != nil {
				return err
			}
		}
	}
	c.keepNewest()
	for _, f := range c.newest[min(c.Offset, len(c.newest)):] {
		c.addFile(f)
	}
	return nil
}

func (c *collector) addResult(ctx context.Context, f file) error {
	before := c.result.Total
	switch {
	case f.failed:
		c.result.Unreadable++
	case f.count == 0 && c.pattern != nil:
	case c.NewestFirst:
		c.newest = append(c.newest, f)
		c.result.Total = before + 1
		if len(c.newest) > 2*(c.Offset+c.Limit) {
			c.keepNewest()
		}
	case c.ByFile:
		if c.result.Total++; before >= c.Offset {
			c.addFile(f)
		}
	default:
		if c.result.Total += f.count; c.result.Total > c.Offset && !c.isFull() {
			return c.Gate.Do(ctx, func() error { return c.addLines(ctx, f, max(0, c.Offset-before)) })
		}
	}
	return nil
}

func (c *collector) isFull() bool { return len(c.result.Matches) == c.Limit || c.remainingBytes <= 0 }

func (c *collector) keepNewest() {
	slices.SortStableFunc(c.newest, func(a, b file) int { return cmp.Compare(b.modTime, a.modTime) })
	c.newest = c.newest[:min(len(c.newest), c.Offset+c.Limit)]
}

func (c *collector) addFile(f file) {
	if !c.isFull() {
		name := c.formatPath(f)
		c.result.Matches = append(c.result.Matches, wire.SearchMatch{Path: name, Count: f.count})
		c.remainingBytes -= len(name)
	}
}

func (c *collector) addLines(ctx context.Context, f file, skip int) error {
	if c.scanner == nil {
		c.scanner = newScanner(c.pattern, c.Secrets)
	}
	e := excerpt{
		matcher: c.scanner.matcher, context: c.Context, skip: skip,
		matchLimit: min(c.Limit-len(c.result.Matches), f.count-skip), remainingBytes: c.remainingBytes,
	}
	if err := c.scanner.scanFile(ctx, f.path, e.visitLines); err != nil && !errors.Is(err, errLimitReached) {
		c.result.Unreadable++
	}
	name := c.formatPath(f)
	for i := range e.matches {
		e.matches[i].Path = name
	}
	c.result.Matches = append(c.result.Matches, e.matches...)
	c.remainingBytes = e.remainingBytes - len(name)*len(e.matches)
	return ctx.Err()
}

// formatPath starts with the path as the caller gave it, so that it can be passed to other calls.
func (c *collector) formatPath(f file) []byte {
	name := string(c.Path)
	if c.IsDir {
		name = withTrailingSlash(name)
		if filepath.Clean(string(c.Path)) == "." {
			name = ""
		}
		if name += f.path[len(withTrailingSlash(c.Root)):]; strings.HasPrefix(name, "~/") && !strings.HasPrefix(string(c.Path), "~") {
			name = "./" + name
		}
	}
	return []byte(c.Secrets.MaskPreservingLines(name))
}
