// Package dockerfile turns a Dockerfile into a plan, with BuildKit's parser.
// Only the berth-images program imports it, because that parser's initialization would slow every start of berth.
package dockerfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/image/build/plan"
	"github.com/berth/berth/internal/wire"
)

// maxConfigBytes leaves space for the list of layers within the largest configuration file that can be pulled.
const maxConfigBytes = 4 << 20

// ImageLookup returns the OCI configuration of an image.
type ImageLookup func(name string) (json.RawMessage, error)

// Serve reads a plan.Request from input, and writes plan.Message values to output until one holds the plan or an error.
func Serve(input io.Reader, output io.Writer) error {
	decoder := json.NewDecoder(input)
	encoder := json.NewEncoder(output)
	var request plan.Request
	if err := decoder.Decode(&request); err != nil {
		return fmt.Errorf("read the build request: %w", err)
	}
	result, err := CreatePlan(request, func(name string) (json.RawMessage, error) {
		if err := encoder.Encode(plan.Message{Image: name}); err != nil {
			return nil, err
		}
		var reply plan.ImageReply
		if err := decoder.Decode(&reply); err != nil {
			return nil, err
		}
		if reply.Error != "" {
			return nil, errors.New(reply.Error)
		}
		return reply.Config, nil
	})
	planErr, _ := errors.AsType[*plan.Error](err)
	return encoder.Encode(plan.Message{Plan: result, Error: planErr})
}

// CreatePlan evaluates the stages that request.Target needs. Its error is a *plan.Error.
func CreatePlan(request plan.Request, lookupImage ImageLookup) (*plan.Plan, error) {
	p := &planner{request: request, lookupImage: lookupImage, stages: map[int]*stageState{}, images: map[string]*stageState{}}
	err := p.evaluateTarget()
	if err == nil {
		return &p.result, nil
	}
	planErr, hasLine := errors.AsType[*plan.Error](err)
	if !hasLine {
		planErr = &plan.Error{Message: err.Error()}
	}
	planErr.FileName = request.FileName
	return nil, planErr
}

type planner struct {
	request     plan.Request
	lookupImage ImageLookup
	syntax      syntax
	definitions []instructions.Stage
	globalArgs  variables
	// stages holds the evaluated definitions by index, and images holds the base images by name.
	stages map[int]*stageState
	images map[string]*stageState
	result plan.Plan
	// evaluatedBytes is what has been counted towards maxEvaluatedBytes.
	evaluatedBytes int
	// portCount is what has been counted towards maxPortCount.
	portCount int
}

// addLine attributes err to a line, unless it is nil or already has one.
func addLine(err error, line int) error {
	if _, hasLine := errors.AsType[*plan.Error](err); err == nil || hasLine {
		return err
	}
	return &plan.Error{Line: line, Message: err.Error()}
}

func getFirstLine(location []parser.Range) int {
	if len(location) == 0 {
		return 0
	}
	return location[0].Start.Line
}

func (p *planner) evaluateTarget() error {
	globalArgs, err := p.parseFile()
	if err != nil {
		return err
	}
	if len(p.definitions) == 0 {
		return errors.New("it has no FROM instruction")
	}
	targetIndex := len(p.definitions) - 1
	if p.request.Target != "" {
		if targetIndex = findStageIndex(p.definitions, p.request.Target); targetIndex == plan.NoStage {
			return fmt.Errorf("the target %q is not the name of a stage", p.request.Target)
		}
	}
	if err := p.evaluateGlobalArgs(globalArgs, p.definitions[targetIndex].Name); err != nil {
		return err
	}
	target, err := p.evaluateStage(targetIndex)
	if err != nil {
		return err
	}
	if p.result.Config, err = json.Marshal(target.config); err != nil {
		return err
	}
	return wire.CheckLimit("the image's configuration", len(p.result.Config), maxConfigBytes, "bytes")
}

// parseFile sets p.definitions and p.syntax, and returns the ARG instructions before the first FROM.
func (p *planner) parseFile() ([]*instructions.ArgCommand, error) {
	// BuildKit would keep a carriage return in a heredoc, where it breaks a script.
	text := bytes.ReplaceAll(p.request.Dockerfile, []byte("\r\n"), []byte("\n"))
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it contains NUL bytes, as UTF-16 does; save it as UTF-8")
	}
	parsed, err := parser.Parse(bytes.NewReader(text))
	if locationErr, hasLocation := errors.AsType[*parser.LocationError](err); hasLocation && len(locationErr.Locations) > 0 {
		return nil, addLine(err, getFirstLine(locationErr.Locations[0]))
	}
	if err != nil {
		return nil, err
	}
	if err := wire.CheckLimit("it", len(parsed.AST.Children), wire.MaxListLength, "instructions"); err != nil {
		return nil, err
	}
	p.syntax = syntax{escapeToken: parsed.EscapeToken}
	var globalArgs []*instructions.ArgCommand
	for _, node := range parsed.AST.Children {
		instruction, err := instructions.ParseInstruction(node)
		if err == nil && !utf8.ValidString(node.Original) {
			err = errors.New("the instruction is not valid UTF-8")
		}
		if err != nil {
			return nil, addLine(err, node.StartLine)
		}
		arg, isArg := instruction.(*instructions.ArgCommand)
		switch stage, isStage := instruction.(*instructions.Stage); {
		case isStage:
			p.definitions = append(p.definitions, *stage)
		case len(p.definitions) > 0:
			p.definitions[len(p.definitions)-1].AddCommand(instruction.(instructions.Command))
		case isArg:
			globalArgs = append(globalArgs, arg)
		default:
			return nil, addLine(fmt.Errorf("%s comes before the first FROM, where only ARG is allowed", node.Value), node.StartLine)
		}
	}
	return globalArgs, nil
}

func (p *planner) evaluateGlobalArgs(commands []*instructions.ArgCommand, targetName string) error {
	predefined := map[string]string{"TARGETSTAGE": cmp.Or(targetName, "default")}
	for _, prefix := range []string{"BUILD", "TARGET"} {
		predefined[prefix+"PLATFORM"] = image.HostPlatform
		predefined[prefix+"OS"] = "linux"
		predefined[prefix+"OSVERSION"] = ""
		predefined[prefix+"ARCH"] = runtime.GOARCH
		predefined[prefix+"VARIANT"] = ""
	}
	for name, value := range predefined {
		if override, isOverridden := p.request.Args[name]; isOverridden {
			value = override
		}
		p.globalArgs.set(name, value)
	}
	for _, command := range commands {
		if err := p.declareArgs(command, &p.globalArgs); err != nil {
			return addLine(err, getFirstLine(command.Location()))
		}
	}
	return nil
}

// declareArgs adds to scope each argument of command that has a value: from the request, its default, or the global scope.
func (p *planner) declareArgs(command *instructions.ArgCommand, scope *variables) error {
	if err := scope.checkCapacity(len(command.Args)); err != nil {
		return err
	}
	for _, arg := range command.Args {
		value, hasValue := p.request.Args[arg.Key]
		if !hasValue && arg.Value == nil {
			if value, hasValue = p.globalArgs.Get(arg.Key); !hasValue {
				continue
			}
		}
		if !hasValue {
			var err error
			if value, err = p.expandWord(*arg.Value, scope); err != nil {
				return err
			}
		}
		if err := wire.CheckVariable(arg.Key, value); err != nil {
			return err
		}
		if err := p.addEvaluatedBytes(len(value)); err != nil {
			return err
		}
		scope.set(arg.Key, value)
	}
	return nil
}

// findStageIndex returns the index of the last definition with that name, or plan.NoStage.
func findStageIndex(definitions []instructions.Stage, name string) int {
	for index, definition := range slices.Backward(definitions) {
		if strings.EqualFold(definition.Name, name) {
			return index
		}
	}
	return plan.NoStage
}

// evaluateStage adds the definition at index to the plan, after the stages that it needs.
func (p *planner) evaluateStage(index int) (*stageState, error) {
	if state := p.stages[index]; state != nil {
		return state, nil
	}
	definition := p.definitions[index]
	fromLine := getFirstLine(definition.Location)
	base, err := p.evaluateBase(index)
	if err != nil {
		return nil, addLine(err, fromLine)
	}
	state, err := base.createChild(index)
	if err != nil {
		return nil, addLine(err, fromLine)
	}
	state.stage.Name = cmp.Or(definition.Name, "stage-"+strconv.Itoa(index))
	for _, trigger := range base.config.OnBuild {
		if err := state.applyTrigger(trigger, fromLine); err != nil {
			return nil, addLine(fmt.Errorf("ONBUILD %s: %w", trigger, err), fromLine)
		}
	}
	for _, command := range definition.Commands {
		line := getFirstLine(command.Location())
		if err := state.applyCommand(command, line); err != nil {
			return nil, addLine(err, line)
		}
	}
	p.appendStage(state)
	p.stages[index] = state
	return state, nil
}

func (p *planner) appendStage(state *stageState) {
	state.planIndex = len(p.result.Stages)
	p.result.Stages = append(p.result.Stages, state.stage)
}

// evaluateBase returns the stage or image that the FROM of the definition at index names.
func (p *planner) evaluateBase(index int) (*stageState, error) {
	definition := p.definitions[index]
	platform, err := p.expandWord(definition.Platform, &p.globalArgs)
	if err != nil {
		return nil, err
	}
	if err := image.CheckPlatform(platform); err != nil {
		return nil, fmt.Errorf("FROM %w", err)
	}
	name, err := p.expandWord(definition.BaseName, &p.globalArgs)
	if err != nil {
		return nil, err
	}
	if name == "" {
		return nil, fmt.Errorf("the image name %s is empty; declare its ARG before the first FROM, and give it a value", definition.BaseName)
	}
	if parentIndex := findStageIndex(p.definitions[:index], name); parentIndex != plan.NoStage {
		return p.evaluateStage(parentIndex)
	}
	return p.evaluateImage(name)
}

// evaluateImage adds an image to the plan, as a stage without steps.
func (p *planner) evaluateImage(name string) (*stageState, error) {
	if state := p.images[name]; state != nil {
		return state, nil
	}
	state := &stageState{planner: p, stage: plan.Stage{Parent: plan.NoStage}}
	if name == "scratch" {
		state.config.WorkingDir = "/"
	} else {
		config, err := p.lookupImage(name)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(config, &state.config); err != nil {
			return nil, fmt.Errorf("decode the configuration of %s: %w", name, err)
		}
		state.stage.Image = name
	}
	state.env = slices.Clone(state.config.Env)
	if _, hasPath := state.env.Get("PATH"); !hasPath {
		state.setEnv("PATH", image.DefaultPath)
	}
	p.appendStage(state)
	p.images[name] = state
	return state, nil
}

// evaluateSource returns the plan index of the stage or image that --from names in the definition at currentIndex.
func (p *planner) evaluateSource(from string, currentIndex int) (int, error) {
	if from == "" {
		return plan.NoStage, nil
	}
	if strings.Contains(from, "$") {
		return 0, fmt.Errorf("--from=%s cannot contain a variable; add a stage such as `FROM %[1]s AS source`", from)
	}
	index, err := strconv.Atoi(from)
	isStage := err == nil
	if !isStage {
		index = findStageIndex(p.definitions, from)
		isStage = index != plan.NoStage
	}
	var source *stageState
	switch {
	case !isStage:
		source, err = p.evaluateImage(from)
	case index < 0 || index >= currentIndex:
		err = fmt.Errorf("--from=%s must name an earlier stage", from)
	default:
		source, err = p.evaluateStage(index)
	}
	if err != nil {
		return 0, err
	}
	return source.planIndex, nil
}
