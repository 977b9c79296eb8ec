package dockerfile

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/patternmatcher"

	"github.com/berth/berth/internal/image/build/copier"
	"github.com/berth/berth/internal/image/build/plan"
)

func (s *stageState) convertCopy(command *instructions.CopyCommand) (*plan.Copy, error) {
	if slices.ContainsFunc(command.SourcePaths, isURL) {
		return nil, errors.New("COPY cannot download a URL; use ADD")
	}
	stage, err := s.planner.evaluateSource(command.From, s.definitionIndex)
	if err != nil {
		return nil, err
	}
	result := &plan.Copy{
		Selection:   plan.Selection{Stage: stage, Paths: command.SourcePaths, Exclude: command.ExcludePatterns, KeepParents: command.Parents},
		Destination: plan.Destination{Owner: command.Chown, Mode: command.Chmod, IsLinked: command.Link},
	}
	return result, s.completeCopy(result, command.SourcesAndDest)
}

func (s *stageState) convertAdd(command *instructions.AddCommand) (*plan.Copy, error) {
	if command.KeepGitDir != nil {
		return nil, errors.New("ADD --keep-git-dir is not supported; use RUN git clone")
	}
	result := &plan.Copy{
		Selection:   plan.Selection{Stage: plan.NoStage, Exclude: command.ExcludePatterns, Unpack: *cmp.Or(command.Unpack, new(true))},
		Destination: plan.Destination{Owner: command.Chown, Mode: command.Chmod, IsLinked: command.Link},
	}
	for _, source := range command.SourcePaths {
		if !isURL(source) {
			result.Selection.Paths = append(result.Selection.Paths, source)
			continue
		}
		name, err := getDownloadName(source)
		if err != nil {
			return nil, err
		}
		unpack := *cmp.Or(command.Unpack, new(false))
		result.Downloads = append(result.Downloads, plan.Download{URL: source, Name: name, Checksum: command.Checksum, Unpack: unpack})
	}
	if command.Checksum != "" {
		if len(command.SourcePaths) != 1 || len(result.Downloads) != 1 {
			return nil, errors.New("ADD --checksum needs exactly one source, which is a URL")
		}
		if !regexp.MustCompile(`^(sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128})$`).MatchString(command.Checksum) {
			return nil, fmt.Errorf("--checksum=%s is not sha256:, sha384: or sha512: and a digest in lower-case hexadecimal", command.Checksum)
		}
	}
	return result, s.completeCopy(result, command.SourcesAndDest)
}

// completeCopy adds what COPY and ADD share to result, and validates their flags.
func (s *stageState) completeCopy(result *plan.Copy, arguments instructions.SourcesAndDest) error {
	for _, heredoc := range arguments.SourceContents {
		result.InlineFiles = append(result.InlineFiles, plan.InlineFile{Name: path.Base(heredoc.Path), Content: []byte(heredoc.Data)})
	}
	destination := &result.Destination
	destination.Path = s.makeAbsolute(arguments.DestPath)
	if _, lastElement := path.Split(arguments.DestPath); (lastElement == "" || lastElement == ".") && destination.Path != "/" {
		destination.Path += "/"
	}
	if destination.IsLinked && !regexp.MustCompile(`^((\d+|root)(:(\d+|root))?)?$`).MatchString(destination.Owner) {
		return fmt.Errorf("--chown=%s must be numeric with --link, which does not read the image's /etc/passwd", destination.Owner)
	}
	destination.IsLinked = destination.IsLinked && destination.Mode == "" // as in BuildKit
	if _, err := patternmatcher.New(result.Selection.Exclude); err != nil {
		return fmt.Errorf("--exclude: %w", err)
	}
	_, err := copier.ParseMode(destination.Mode)
	return err
}

func isURL(source string) bool {
	return regexp.MustCompile(`^((https?|git|ssh)://|git@[^/]+:)`).MatchString(source)
}

// getDownloadName returns the file name of an HTTP URL, and rejects a git repository.
func getDownloadName(source string) (string, error) {
	parsed, err := url.Parse(source)
	switch {
	case !strings.HasPrefix(source, "http") || err == nil && strings.HasSuffix(parsed.Path, ".git"):
		return "", errors.New("ADD of a git repository is not supported; use RUN git clone")
	case err != nil:
		return "", fmt.Errorf("the URL is invalid: %w", errors.Unwrap(err)) // err would quote a password
	}
	if name := path.Base(path.Join("/", parsed.Path)); name != "/" {
		return name, nil
	}
	return "__unnamed__", nil
}
