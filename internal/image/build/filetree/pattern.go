package filetree

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/moby/patternmatcher"
)

// patternSet holds patterns in the syntax of .dockerignore. A nil one matches nothing.
type patternSet struct {
	// mu guards matcher, which compiles each pattern at its first use.
	mu      sync.Mutex
	matcher *patternmatcher.PatternMatcher
	// exceptions are the patterns that start with "!", without it.
	exceptions []string
}

// matchState is the result for one path, from which the results for its children follow.
type matchState struct {
	isMatch bool
	info    patternmatcher.MatchInfo
}

func newPatternSet(patterns []string) (*patternSet, error) {
	if len(patterns) == 0 {
		return nil, nil
	}
	matcher, err := patternmatcher.New(patterns)
	if err != nil {
		return nil, err
	}
	set := &patternSet{matcher: matcher}
	for _, pattern := range matcher.Patterns() {
		if pattern.Exclusion() {
			set.exceptions = append(set.exceptions, pattern.String())
		}
	}
	return set, nil
}

func (s *patternSet) match(name string, parent matchState) (state matchState, err error) {
	if s == nil {
		return state, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	state.isMatch, state.info, err = s.matcher.MatchesUsingParentResults(name, parent.info)
	return state, err
}

// hasExceptionBelow reports whether the directory dir, which matches, may contain a path that does not.
func (s *patternSet) hasExceptionBelow(dir string) bool {
	return slices.ContainsFunc(s.exceptions, func(exception string) bool { return canMatchBelow(exception, dir) })
}

// canMatchBelow reports whether pattern may match a path in the directory dir.
func canMatchBelow(pattern, dir string) bool {
	for component := range strings.SplitSeq(dir, "/") {
		componentPattern, rest, hasRest := strings.Cut(pattern, "/")
		if strings.Contains(componentPattern, "**") {
			return true
		}
		if isMatch, _ := path.Match(componentPattern, component); !isMatch || !hasRest {
			return false
		}
		pattern = rest
	}
	return true
}

// hasWildcard reports whether pattern has a wildcard that no backslash escapes.
func hasWildcard(pattern string) bool {
	for index := 0; index < len(pattern); index++ {
		switch pattern[index] {
		case '*', '?', '[':
			return true
		case '\\':
			index++
		}
	}
	return false
}
