package dockerfile

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/berth/berth/internal/image/build/plan"
)

func (s *stageState) convertRun(command *instructions.RunCommand) (*plan.Run, error) {
	for _, flag := range command.FlagsUsed {
		isDefault := flag == "security" && instructions.GetSecurity(command) == instructions.SecuritySandbox
		if flag != "mount" && flag != "network" && !isDefault {
			return nil, fmt.Errorf("RUN --%s is not supported", flag)
		}
	}
	network := instructions.GetNetwork(command)
	if network == instructions.NetworkHost {
		return nil, errors.New("RUN --network=host is not supported: a step runs under the profile's network policy")
	}
	run := &plan.Run{
		Env:        slices.Clone(s.env),
		User:       s.config.User,
		WorkingDir: s.makeAbsolute("."),
		IsOffline:  network == instructions.NetworkNone,
	}
	commandLine := command.ShellDependantCmdLine
	if len(command.Files) > 0 {
		commandLine.CmdLine[0], run.Script = inlineHeredocs(commandLine.CmdLine[0], command.Files)
	}
	run.Args = s.formatCommandLine(commandLine)
	if len(command.CmdLine) == 0 {
		return nil, errors.New("RUN has no command")
	}
	for _, definition := range instructions.GetMounts(command) {
		mount, err := s.convertMount(definition)
		if err != nil {
			return nil, err
		}
		run.Mounts = append(run.Mounts, mount)
	}
	return run, nil
}

// inlineHeredocs returns the shell text of a command line with heredocs, and the script that it runs, if any.
func inlineHeredocs(commandLine string, heredocs []instructions.ShellInlineFile) (text string, script *plan.InlineFile) {
	if parser.MustParseHeredoc(commandLine) == nil {
		lines := []string{commandLine}
		for _, heredoc := range heredocs {
			lines = append(lines, heredoc.Data+heredoc.Name)
		}
		return strings.Join(lines, "\n"), nil
	}
	text = heredocs[0].Data
	if heredocs[0].Chomp {
		text = parser.ChompHeredocContent(text)
	}
	if !strings.HasPrefix(text, "#!") {
		return text, nil
	}
	script = &plan.InlineFile{Name: path.Base(heredocs[0].Name), Content: []byte(text)}
	return path.Join(plan.ScriptDir, script.Name), script
}

func (s *stageState) convertMount(definition *instructions.Mount) (plan.Mount, error) {
	mount := plan.Mount{Type: plan.MountType(definition.Type), Target: s.makeAbsolute(definition.Target), ReadOnly: definition.ReadOnly}
	switch mount.Type {
	case plan.MountBind:
	case plan.MountTmpfs:
		mount.Size = definition.SizeLimit
	case plan.MountCache:
		mount.CacheID = cmp.Or(definition.CacheID, path.Clean(definition.Target))
		mount.IsExclusive = definition.CacheSharing != "" && definition.CacheSharing != instructions.MountSharingShared
		if definition.UID != nil || definition.GID != nil {
			mount.Owner = fmt.Sprintf("%d:%d", *cmp.Or(definition.UID, new(uint64)), *cmp.Or(definition.GID, new(uint64)))
		}
		if definition.Mode != nil {
			mount.Mode = strconv.FormatUint(*definition.Mode&0o7777, 8)
		}
	default:
		return mount, fmt.Errorf("RUN --mount=type=%s is not supported; the supported types are bind, cache and tmpfs", definition.Type)
	}
	if mount.Target == "/" {
		return mount, errors.New("RUN --mount needs a target other than /")
	}
	if mount.Type == plan.MountBind || mount.Type == plan.MountCache && definition.From != "" {
		stage, err := s.planner.evaluateSource(definition.From, s.definitionIndex)
		if err != nil {
			return mount, err
		}
		escapeWildcards := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace
		mount.Source = &plan.Selection{Stage: stage, Paths: []string{escapeWildcards(cmp.Or(definition.Source, "."))}}
	}
	return mount, nil
}
