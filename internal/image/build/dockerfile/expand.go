package dockerfile

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/berth/berth/internal/wire"
)

const (
	// maxExpansionBytes bounds one word or heredoc after expansion.
	maxExpansionBytes = 16 << 20
	// maxExpansionDepth bounds the nesting of ${...}, for which the lexer recurses.
	maxExpansionDepth = 100
	// maxEvaluatedBytes bounds the sum of all expansions, steps and stages' configurations.
	maxEvaluatedBytes = 64 << 20
)

// variableNamePattern matches what the lexer takes as a name after a $, which may be nothing.
var variableNamePattern = regexp.MustCompile(`^(?:\p{Nd}+|[@*#?$!-]|[\p{L}\p{Nd}_]*)`)

// syntax is how a word is quoted.
type syntax struct {
	escapeToken rune
	// isHeredoc means that quotes are ordinary characters.
	isHeredoc bool
}

var heredocSyntax = syntax{escapeToken: '\\', isHeredoc: true}

// expandWord returns word with the variables of scope substituted.
func (p *planner) expandWord(word string, scope *variables) (string, error) {
	result, err := p.expand(p.syntax, word, scope)
	return result.Result, err
}

// expand substitutes the variables of scope in word. It checks the limits first, since the lexer cannot be interrupted.
func (p *planner) expand(wordSyntax syntax, word string, scope *variables) (shell.ProcessWordResult, error) {
	estimator := sizeEstimator{syntax: wordSyntax, scope: scope, text: word}
	size := estimator.measureUntil("")
	if estimator.err != nil {
		return shell.ProcessWordResult{}, estimator.err
	}
	if err := p.addEvaluatedBytes(size); err != nil {
		return shell.ProcessWordResult{}, err
	}
	lexer := shell.NewLex(wordSyntax.escapeToken)
	lexer.SkipProcessQuotes = wordSyntax.isHeredoc
	return lexer.ProcessWordWithMatches(word, scope)
}

func (p *planner) addEvaluatedBytes(byteCount int) error {
	p.evaluatedBytes += byteCount
	return wire.CheckLimit("the expanded Dockerfile", p.evaluatedBytes, maxEvaluatedBytes, "bytes")
}

// encodeCounted returns value as JSON, whose length counts towards maxEvaluatedBytes.
func (p *planner) encodeCounted(value any) ([]byte, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return encoded, p.addEvaluatedBytes(len(encoded))
}

// sizeEstimator computes an upper bound of the bytes that shell.Lex builds for a word. It leaves syntax errors to the lexer.
type sizeEstimator struct {
	syntax
	scope *variables
	// text is the unread part of the word.
	text  string
	depth int
	err   error
}

func (e *sizeEstimator) consume(prefix string) (isConsumed bool) {
	e.text, isConsumed = strings.CutPrefix(e.text, prefix)
	return isConsumed
}

func (e *sizeEstimator) skipByte() { e.text = e.text[min(1, len(e.text)):] }

// measureUntil reads past the next unquoted terminator, or to the end if that is empty.
func (e *sizeEstimator) measureUntil(terminator string) (size int) {
	hasQuotes := !e.isHeredoc && terminator != `"`
	for e.text != "" && e.err == nil && (terminator == "" || !e.consume(terminator)) {
		switch {
		case e.consume("$"):
			size += e.measureVariable()
		case hasQuotes && e.consume(`"`):
			size += e.measureUntil(`"`)
		case hasQuotes && e.consume("'"):
			var quoted string
			quoted, e.text, _ = strings.Cut(e.text, "'")
			size += len(quoted)
		case e.consume(string(e.escapeToken)):
			e.skipByte()
			size += 3 // the lexer may double the escape token
		default:
			e.skipByte()
			size++
		}
		if size > maxExpansionBytes {
			e.err = wire.CheckLimit("the expansion of variables", size, maxExpansionBytes, "bytes")
			return maxExpansionBytes
		}
	}
	return size
}

// measureVariable reads what follows a $.
func (e *sizeEstimator) measureVariable() int {
	hasBraces := e.consume("{")
	name := variableNamePattern.FindString(e.text)
	e.consume(name)
	value, _ := e.scope.Get(name)
	if !hasBraces || e.consume("}") {
		return max(len(value), len("$"))
	}
	e.depth++
	defer func() { e.depth-- }()
	if e.depth > maxExpansionDepth {
		e.err = wire.CheckLimit("the expansion of variables", e.depth, maxExpansionDepth, "levels")
		return 0
	}
	if !e.consume("/") {
		e.consume(":")
		e.skipByte() // the operator
		return len(value) + e.measureUntil("}")
	}
	maxMatchCount := 1
	if e.consume("/") {
		maxMatchCount += len(value)
	}
	patternSize := e.measureUntil("/")
	return len(value) + patternSize + maxMatchCount*e.measureUntil("}")
}
