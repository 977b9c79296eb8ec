package shell

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/berth/berth/internal/shellword"
)

// exitListing receives the state that a shell lists as it ends. The shell's own descriptors
// are still redirected for the command at that moment, so the listing has a FIFO of its own.
type exitListing struct {
	pipe   *outputPipe
	buffer boundedBuffer
	// action is the text of the EXIT trap.
	action string
	// installed means that the shell's EXIT trap writes to pipe.
	installed bool
}

// boundedBuffer fails a write that would take it past maxListing.
type boundedBuffer struct{ data []byte }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > maxListing {
		b.data = nil
		return 0, bytes.ErrTooLarge
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// buildExitTraps returns the commands that make the shell list its state if s ends it.
// The EXIT trap stays installed, so most steps need none.
func (p *process) buildExitTraps(s step) (string, error) {
	if !s.listsOnExit || s.scope == captureNothing {
		return "", nil
	}
	builtin := p.dialect.getBuiltinPrefix()
	p.mayListLocals = p.mayListLocals || p.dialect.mayListLocals(s.text)
	if p.mayListLocals || printsTraps(s.text) {
		p.exit.installed = false
		return builtin + "trap - EXIT;", nil
	}
	if !p.exit.pipe.isUsable() {
		p.exit.pipe.closeWhenDrained()
		pipe, err := p.fifos.newOutputPipe()
		if err != nil {
			return "", err
		}
		p.exit = exitListing{pipe: pipe}
		pipe.attach(&p.exit.buffer)
	}
	p.exit.pipe.mu.Lock()
	p.exit.buffer.data = nil
	p.exit.pipe.mu.Unlock()
	if p.exit.installed && s.scope != captureAll {
		return "", nil
	}

	// The subshell leaves options and variables as they are for a trap of the command's own.
	// The FIFO may have been deleted, and without the guest a write to it would block.
	path := shellword.Quote(p.exit.pipe.path)
	listing := "(" + builtin + "set +eux;" + builtin + "test -p " + path + "&&" + builtin + `kill -0 "$PPID"&&` +
		p.dialect.listOnExit() + " 2<>" + path + ")||" + builtin + ":;"
	const discardOutput = "} >/dev/null 2>&1"
	var traps string
	if s.scope == captureAll { // only then are traps reset afterwards
		traps = p.dialect.trapEarlyExit(s.text, "{ "+listing+discardOutput)
	}
	if !p.exit.installed {
		stopIfHeld := builtin + "test -k " + path + "&&" + builtin + "kill -STOP $$;"
		p.exit.action = "{ " + stopIfHeld + listing + discardOutput
		p.exit.installed = true
		traps += builtin + "trap " + shellword.Quote(p.exit.action) + " EXIT;"
	}
	return traps, nil
}

// setExitHold is the proc.ExitHold of the trap that writes to p. The flag is the FIFO's sticky bit, which needs no disk space.
func (p *outputPipe) setExitHold(isHeld bool) {
	mode := fs.FileMode(pipeMode)
	if isHeld {
		mode |= fs.ModeSticky
	}
	_ = os.Chmod(p.path, mode) // if a command has deleted the FIFO, the shell exits without waiting
}

// printsTraps reports whether text may run `trap` to print the traps, which must not show the guest's.
func printsTraps(text string) bool {
	return slices.ContainsFunc(strings.Split(text, "trap")[1:], func(after string) bool {
		after = strings.TrimLeft(after, " \t")
		return after == "" || strings.HasPrefix(after, "-p") || strings.IndexAny(after, ";&|)>`\n") == 0
	})
}

// hasCommandTrap reports whether exitTrap, as the shell listed it, was set by the command.
func (p *process) hasCommandTrap(exitTrap string) bool {
	_, quoted, _ := strings.Cut(exitTrap, "trap -- ")
	p.exit.installed = p.exit.action != "" && (&scanner{quoted}).unquoteWord(" ") == p.exit.action
	return exitTrap != "" && !p.exit.installed
}

// readExitState returns the state that the ended shell listed last, or nil if it listed none.
// stale names the variables that have their values in from, because a read-only local shadowed them.
func (p *process) readExitState(from *state) (_ *state, stale []string) {
	if p.exit.pipe == nil {
		return nil, nil
	}
	p.exit.pipe.detach()
	// A listing starts with exitMarker, and several traps may each have written one.
	text := string(p.exit.buffer.data)
	index := strings.LastIndex(text, "\x00"+exitMarker+"\x00")
	if index < 0 {
		return nil, nil
	}
	next := *from
	if _, isComplete := p.dialect.parseListing(splitSections(text[index+1:]), captureAll, &next); !isComplete {
		return nil, nil
	}
	next.Vars, stale = selectGlobals(next.Vars, from.Vars)
	return &next, stale
}

const (
	exitMarker = "exit-listing"
	// globalAttribute is declare's -t, which means nothing for a variable. Before an exit listing,
	// bash sets it on every global, so that the locals of a running function can be told apart.
	globalAttribute = "t"
)

// selectGlobals returns the globals among listed, where the last declaration of a name is its outermost.
// If that is a local, the global is taken from previous, and stale names it if the command may have changed it.
func selectGlobals(listed, previous []variable) (globals []variable, stale []string) {
	isMarked := func(v variable) bool { return strings.Contains(v.Attrs, globalAttribute) }
	if !slices.ContainsFunc(listed, isMarked) { // the shell marked none, because no function was running
		return listed, nil
	}
	outermost := map[string]variable{}
	namerefTargets := map[string]bool{}
	for _, v := range listed {
		outermost[v.Name] = v
		if strings.Contains(v.Attrs, "n") {
			namerefTargets[strings.Join(v.Values, "")] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(outermost)) {
		v := outermost[name]
		index := slices.IndexFunc(previous, func(old variable) bool { return old.Name == name })
		if v.Attrs == globalAttribute && v.Values == nil && index < 0 {
			continue // marking a name that was only local declared it
		}
		// Marking a nameref marks its target instead, even a local. Only a read-only local is still listed last.
		isGlobal := isMarked(v) || strings.Contains(v.Attrs, "n")
		if strings.Contains(v.Attrs, "r") {
			isGlobal = isMarked(v) && !namerefTargets[name]
		}
		if isGlobal {
			v.Attrs = strings.ReplaceAll(v.Attrs, globalAttribute, "")
			globals = append(globals, v)
			continue
		}
		if index >= 0 {
			globals = append(globals, previous[index])
		}
		if v.Values != nil {
			stale = append(stale, name)
		}
	}
	return globals, stale
}
