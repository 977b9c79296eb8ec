package dockerfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/image/build/plan"
	"github.com/berth/berth/internal/wire"
)

// maxPortCount bounds the ports of all EXPOSE instructions. It allows every port of the three protocols.
const maxPortCount = 3 << 16

// stageState is a stage, or a base image, as far as it has been evaluated.
type stageState struct {
	planner *planner
	// definitionIndex is the stage's index in the Dockerfile, and planIndex is its index in the plan.
	definitionIndex, planIndex int
	stage                      plan.Stage
	config                     dockerspec.DockerOCIImageConfig
	// env is config.Env with the build arguments.
	env variables
	// hasOwnCmd means that the stage has a CMD, which a later ENTRYPOINT keeps.
	hasOwnCmd bool
}

// createChild returns the initial state of a stage that is based on s.
func (s *stageState) createChild(definitionIndex int) (*stageState, error) {
	child := &stageState{planner: s.planner, definitionIndex: definitionIndex, env: slices.Clone(s.env)}
	child.stage.Parent = s.planIndex
	encodedConfig, err := s.planner.encodeCounted(s.config) // for a deep copy
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(encodedConfig, &child.config)
	child.config.OnBuild = nil
	return child, err
}

func (s *stageState) setEnv(name, value string) {
	s.env.set(name, value)
	(*variables)(&s.config.Env).set(name, value)
}

// applyTrigger applies an ONBUILD instruction of the base image.
func (s *stageState) applyTrigger(trigger string, line int) error {
	parsed, err := parser.Parse(strings.NewReader(trigger))
	if err != nil {
		return err
	}
	if len(parsed.AST.Children) != 1 {
		return errors.New("it must be a single instruction")
	}
	command, err := instructions.ParseCommand(parsed.AST.Children[0])
	if err != nil {
		return err
	}
	return s.applyCommand(command, line)
}

func (s *stageState) applyCommand(command instructions.Command, line int) error {
	if arg, isArg := command.(*instructions.ArgCommand); isArg {
		return s.planner.declareArgs(arg, &s.env)
	}
	if err := s.expandVariables(command); err != nil {
		return err
	}
	step := plan.Step{Line: line, Text: fmt.Sprint(command)}
	var err error
	switch command := command.(type) {
	case *instructions.RunCommand:
		step.Run, err = s.convertRun(command)
	case *instructions.CopyCommand:
		step.Copy, err = s.convertCopy(command)
	case *instructions.AddCommand:
		step.Copy, err = s.convertAdd(command)
	case *instructions.WorkdirCommand:
		s.config.WorkingDir = s.makeAbsolute(command.Path)
		step.Copy = &plan.Copy{Destination: plan.Destination{Path: s.config.WorkingDir, Owner: s.config.User, CreateDir: true}}
		err = wire.CheckLimit("the working directory", len(s.config.WorkingDir), wire.MaxPath, "bytes")
	default:
		return s.updateConfig(command)
	}
	if err != nil {
		return err
	}
	s.stage.Steps = append(s.stage.Steps, step)
	_, err = s.planner.encodeCounted(step) // each RUN repeats all variables
	return err
}

func (s *stageState) expandVariables(command instructions.Command) error {
	createExpander := func(wordSyntax syntax) instructions.SingleWordExpander {
		return func(word string) (string, error) {
			result, err := s.planner.expand(wordSyntax, word, &s.env)
			return result.Result, err
		}
	}
	if expandable, hasWords := command.(instructions.SupportsSingleWordExpansion); hasWords {
		if err := expandable.Expand(createExpander(s.planner.syntax)); err != nil {
			return err
		}
	}
	if expandable, hasHeredocs := command.(instructions.SupportsSingleWordExpansionRaw); hasHeredocs {
		return expandable.ExpandRaw(createExpander(heredocSyntax))
	}
	return nil
}

// makeAbsolute returns name as a clean path, taking a relative one from the working directory.
func (s *stageState) makeAbsolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", s.config.WorkingDir, name)
}

// updateConfig applies an instruction that changes no file.
func (s *stageState) updateConfig(command instructions.Command) error {
	config := &s.config
	switch command := command.(type) {
	case *instructions.EnvCommand:
		if err := s.env.checkCapacity(len(command.Env)); err != nil {
			return err
		}
		for _, pair := range command.Env {
			if err := wire.CheckVariable(pair.Key, pair.Value); err != nil {
				return err
			}
			s.setEnv(pair.Key, pair.Value)
		}
	case *instructions.LabelCommand:
		for _, pair := range command.Labels {
			setMapEntry(&config.Labels, pair.Key, pair.Value)
		}
	case *instructions.VolumeCommand:
		if slices.Contains(command.Volumes, "") {
			return errors.New("a VOLUME path is empty")
		}
		for _, volume := range command.Volumes {
			setMapEntry(&config.Volumes, volume, struct{}{})
		}
	case *instructions.ExposeCommand:
		return s.exposePorts(command.Ports)
	case *instructions.CmdCommand:
		config.Cmd = s.formatCommandLine(command.ShellDependantCmdLine)
		s.hasOwnCmd = true
	case *instructions.EntrypointCommand:
		config.Entrypoint = s.formatCommandLine(command.ShellDependantCmdLine)
		if !s.hasOwnCmd {
			config.Cmd = nil
		}
	case *instructions.StopSignalCommand:
		config.StopSignal = command.Signal
		return checkSignal(command.Signal)
	case *instructions.HealthCheckCommand:
		config.Healthcheck = command.Health
	case *instructions.UserCommand:
		config.User = command.User
	case *instructions.ShellCommand:
		config.Shell = command.Shell
	case *instructions.OnbuildCommand:
		config.OnBuild = append(config.OnBuild, command.Expression)
	case *instructions.MaintainerCommand: // the author is not part of the configuration
	default:
		return fmt.Errorf("%s is not supported", strings.ToUpper(command.Name()))
	}
	return nil
}

func setMapEntry[V any](entries *map[string]V, key string, value V) {
	if *entries == nil {
		*entries = map[string]V{}
	}
	(*entries)[key] = value
}

// formatCommandLine returns the arguments of a command in either form.
func (s *stageState) formatCommandLine(command instructions.ShellDependantCmdLine) []string {
	if !command.PrependShell {
		return command.CmdLine
	}
	interpreter := s.config.Shell
	if len(interpreter) == 0 {
		interpreter = []string{"/bin/sh", "-c"}
	}
	return append(slices.Clone(interpreter), strings.Join(command.CmdLine, " "))
}

func (s *stageState) exposePorts(words []string) error {
	for _, word := range words {
		specs, err := s.planner.expand(s.planner.syntax, word, &s.env)
		if err != nil {
			return err
		}
		for _, spec := range specs.Words {
			ports, err := parsePorts(spec)
			if err != nil {
				return err
			}
			s.planner.portCount += len(ports)
			if err := wire.CheckLimit("the Dockerfile", s.planner.portCount, maxPortCount, "exposed ports"); err != nil {
				return err
			}
			for _, port := range ports {
				setMapEntry(&s.config.ExposedPorts, port, struct{}{})
			}
		}
	}
	return nil
}

// parsePorts returns each port of [HOST:]FIRST[-LAST][/PROTOCOL] as PORT/PROTOCOL.
func parsePorts(spec string) ([]string, error) {
	portRange, protocol, _ := strings.Cut(strings.ToLower(spec[strings.LastIndexByte(spec, ':')+1:]), "/")
	if protocol == "" {
		protocol = "tcp"
	}
	firstText, lastText, isRange := strings.Cut(portRange, "-")
	if !isRange {
		lastText = firstText
	}
	first, firstErr := strconv.ParseUint(firstText, 10, 16)
	last, lastErr := strconv.ParseUint(lastText, 10, 16)
	if firstErr != nil || lastErr != nil || first > last || !slices.Contains([]string{"tcp", "udp", "sctp"}, protocol) {
		return nil, fmt.Errorf("EXPOSE %s is not a port or a range, such as 80, 53/udp or 8000-8010", spec)
	}
	var ports []string
	for port := first; port <= last; port++ {
		ports = append(ports, fmt.Sprintf("%d/%s", port, protocol))
	}
	return ports, nil
}

func checkSignal(signal string) error {
	name := strings.TrimPrefix(strings.ToUpper(signal), "SIG")
	if unix.SignalNum("SIG"+name) == 0 && !regexp.MustCompile(`^([1-9]\d*|RTMIN(\+\d+)?|RTMAX(-\d+)?)$`).MatchString(name) {
		return fmt.Errorf("STOPSIGNAL %s is not a signal", signal)
	}
	return nil
}
