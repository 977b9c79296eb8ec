package shell

import (
	"context"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/shellword"
)

// step is one evaluation in a shell.
type step struct {
	text string
	// before ends in && or a semicolon. after ends in a semicolon, and runs
	// only if scope has the state listed.
	before, after string
	scope         captureScope
	// isScanned means that scope bounds what text can change. The guest's own texts may change more than is listed.
	isScanned bool
	// listsOnExit keeps the step's changes even if it ends the shell.
	listsOnExit bool
	// stdin and stdout are /dev/null if nil. A nil stderr joins stdout.
	stdin          io.Reader
	stdout, stderr io.Writer
}

// stepResult is how a step ended.
type stepResult struct {
	code int
	// options are those that the step left enabled, as in dialect.buildStatusScript.
	options string
	// state is nil if the step's changes were lost.
	state *state
	// staleNames are the globals whose changes were lost, because a read-only local shadowed each when the shell ended.
	staleNames []string
	// unusable means that the shell cannot run another step.
	unusable bool
	// interrupted means that the context killed the step, and all that it started.
	interrupted bool
}

// runStep evaluates a step in a shell whose state is from.
func (p *process) runStep(ctx context.Context, s step, from *state) (stepResult, error) {
	if !s.isScanned || s.scope != captureNothing {
		p.cwdID = fileID{}
	}
	source, input := shellword.Quote(s.text), "/dev/null"
	if len(s.text) > p.dialect.maxInlineLength() {
		path, end, err := p.fifos.newInputPipe(strings.NewReader(s.text))
		if err != nil {
			return stepResult{}, err
		}
		defer end()
		source = `"$(<` + shellword.Quote(path) + `)"`
	}
	if s.stdin != nil {
		path, end, err := p.fifos.newInputPipe(s.stdin)
		if err != nil {
			return stepResult{}, err
		}
		defer end()
		input = shellword.Quote(path)
	}
	outputs, detach, err := p.attachOutputs(s)
	if err != nil {
		return stepResult{}, err
	}
	defer detach()
	traps, err := p.buildExitTraps(s)
	if err != nil {
		return stepResult{}, err
	}

	nonce := newNonce()
	line := traps + s.before + p.buildEvaluation(s, from, source, "<"+input+outputs, nonce)
	line += "\n" + p.dialect.resetLineNumber() // which the shell reads only after it has reported

	scope := p.child.OpenScope()
	defer scope.Close()
	if p.exit.pipe != nil {
		scope.SetExitHold(p.exit.pipe.setExitHold)
	}
	out := p.sendAndWait(ctx, scope, line, nonce)
	switch {
	case s.scope == captureNothing:
		out.state = from
		return out, nil
	case out.unusable:
		if s.listsOnExit {
			out.state, out.staleNames = p.readExitState(from)
		}
		return out, nil
	}
	next := *from
	listedTrap, isComplete := p.dialect.parseListing(p.readListing(), s.scope, &next)
	exitTrap := s.scope == captureAll && p.hasCommandTrap(listedTrap)
	if exitTrap {
		// The trap belongs to this command, so the shell exits now and runs it.
		exit := p.dialect.formatOptions(out.options) + ";" + p.dialect.getBuiltinPrefix() + "exit " + strconv.Itoa(out.code)
		out = p.sendAndWait(ctx, scope, `\exec </dev/null`+outputs+";"+exit+"\n", nonce)
	}
	if isComplete {
		out.state = &next
	}
	out.unusable = exitTrap || !isComplete
	return out, nil
}

// newNonce returns random letters. A digit would extend the octal escape before them.
func newNonce() string {
	var letters [6]byte
	for index := range letters {
		letters[index] = 'a' + rand.N[byte](26) //nolint:gosec // it only tells a report from a trap's output
	}
	return string(letters[:])
}

// endEvaluation has an empty line, which settles a parser that a syntax error left confused.
const endEvaluation = "\n\n"

// buildEvaluation returns the lines that evaluate source, list the state, and report the exit code after nonce.
// They are as short as s allows, since bash makes a system call for each byte.
func (p *process) buildEvaluation(s step, from *state, source, redirections, nonce string) string {
	builtin := p.dialect.getBuiltinPrefix()
	buildReport := func(variable string) string { return builtin + `printf "\0` + nonce + "$" + variable + `\0"` }
	// Under `set -e`, bash undoes a simple command's redirections before the EXIT trap, but not a group's.
	evaluation := "{ " + builtin + "eval " + source + ";}" + redirections
	if s.isScanned && s.scope == captureNothing && !from.functionNames["eval"] && !from.functionNames["printf"] {
		builtin = `\`
		evaluation = `\eval` + redirections + " " + source // bash takes the line number from the end of the second token
	}
	after := p.dialect.buildResetScript(s.scope) + p.dialect.repairParser(s.text, s.scope)
	if s.scope != captureNothing {
		after += s.after + p.dialect.buildListingScript(s.scope) + ";"
	}
	if after == "" {
		return evaluation + endEvaluation + buildReport("?")
	}
	saveStatus := endEvaluation + statusVariable + "=$?;"
	if s.scope == captureAll {
		saveStatus = p.dialect.buildStatusScript()
	}
	return evaluation + saveStatus + after + buildReport(statusVariable) + ";" + p.dialect.getBuiltinPrefix() + "unset " + statusVariable
}

// attachOutputs returns the step's output redirections, and a function that
// delivers the last of its output.
func (p *process) attachOutputs(s step) (redirections string, detach func(), err error) {
	if s.stdout == nil {
		return " >/dev/null 2>&1", func() {}, nil
	}
	for _, o := range []**outputPipe{&p.stdout, &p.stderr} {
		if !(*o).isUsable() {
			(*o).closeWhenDrained()
			if *o, err = p.fifos.newOutputPipe(); err != nil {
				return "", nil, err
			}
		}
	}
	p.stdout.attach(s.stdout)
	if s.stderr == nil {
		return ">" + p.stdout.word + " 2>&1", p.stdout.detach, nil
	}
	p.stderr.attach(s.stderr)
	return ">" + p.stdout.word + " 2>" + p.stderr.word, func() {
		p.stdout.detach()
		p.stderr.detach()
	}, nil
}
