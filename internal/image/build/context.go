package build

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/patternmatcher/ignorefile"

	"github.com/berth/berth/internal/image/build/filetree"
	"github.com/berth/berth/internal/pipeline"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/internal/wire/archive"
)

// MaxDockerfileSize is the largest Dockerfile or .dockerignore file.
const MaxDockerfileSize = 4 << 20

// buildContext holds the inputs of a build. Its tree must be closed.
type buildContext struct {
	tree *filetree.Tree
	// dir is the absolute path of the context, or "" for one that is extracted for a single build.
	dir            string
	dockerfileName string
	dockerfile     []byte
}

// fileOpener opens a file on the host, or one in the context.
type fileOpener func(name string) (*os.File, error)

func openContext(request Request, session *layer.Session) (result buildContext, err error) {
	var dir string
	if request.ContextArchive != nil {
		dir, err = extractContext(request.ContextArchive, session)
	} else {
		dir, err = filepath.Abs(request.ContextDir)
		result.dir = dir
	}
	if err != nil {
		return result, err
	}
	unfiltered, err := filetree.OpenContext(dir, nil)
	if err != nil {
		return result, wire.Errorf(wire.Invalid, "the build context must be a directory: %v", err)
	}
	defer unfiltered.Close()
	openDockerfile := fileOpener(unfiltered.OpenPath)
	if request.File != "" && request.ContextArchive == nil {
		openDockerfile = os.Open
	}
	result.dockerfileName = cmp.Or(request.File, "Dockerfile")
	result.dockerfile = request.Dockerfile
	if len(request.Dockerfile) > MaxDockerfileSize {
		return result, newTooLargeError(result.dockerfileName)
	}
	var ignoreFile []byte
	if request.Dockerfile == nil {
		if result.dockerfileName, result.dockerfile, err = readDockerfile(openDockerfile, request.File); err != nil {
			return result, err
		}
		ignoreFile, err = readOptionalFile(openDockerfile, result.dockerfileName+".dockerignore")
	}
	for _, name := range []string{".dockerignore", ".containerignore"} {
		if ignoreFile == nil && err == nil {
			ignoreFile, err = readOptionalFile(unfiltered.OpenPath, name)
		}
	}
	if err != nil {
		return result, err
	}
	patterns, err := ignorefile.ReadAll(bytes.NewReader(ignoreFile))
	if err != nil {
		return result, wire.Errorf(wire.Invalid, ".dockerignore: %v", err)
	}
	if err := wire.CheckLimit(".dockerignore", len(patterns), wire.MaxListLength, "patterns"); err != nil {
		return result, err
	}
	if result.tree, err = filetree.OpenContext(dir, patterns); err != nil {
		return result, wire.Errorf(wire.Invalid, "%v", err)
	}
	return result, nil
}

// extractContext unpacks a tar archive into a directory that is deleted after the session.
func extractContext(reader io.Reader, session *layer.Session) (string, error) {
	dir, err := session.CreateScratchDir()
	if err != nil {
		return "", err
	}
	err = pipeline.Run(func(completed io.Writer) error {
		if err := archive.CopyWithParents(completed, reader); err != nil {
			notArchive := wire.Errorf(wire.Invalid, "the build context must be a complete, uncompressed tar archive")
			return fmt.Errorf("%w: %w; to pipe a Dockerfile, use `berth build -f - DIRECTORY`", notArchive, err)
		}
		return nil
	}, func(completed io.Reader) error {
		return archive.Merge(dir, completed, archive.MergeOptions{FIFOs: true})
	})
	if errors.Is(err, fs.ErrInvalid) {
		return "", wire.Errorf(wire.Invalid, "the build context: %v", err)
	}
	return dir, err
}

// readDockerfile reads the file called name, or else the first of the default names that exists.
func readDockerfile(open fileOpener, name string) (foundName string, content []byte, err error) {
	candidates := []string{name}
	if name == "" {
		candidates = []string{"Dockerfile", "dockerfile", "Containerfile"}
	}
	for _, candidate := range candidates {
		if content, err = readOptionalFile(open, candidate); content != nil || err != nil {
			return candidate, content, err
		}
	}
	if name == "" {
		return "", nil, wire.Errorf(wire.Invalid, "the build context has no Dockerfile; name one with -f")
	}
	return "", nil, wire.Errorf(wire.Invalid, "the Dockerfile %s does not exist", name)
}

// readOptionalFile returns nil only for a file that does not exist.
func readOptionalFile(open fileOpener, name string) ([]byte, error) {
	file, err := open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, MaxDockerfileSize+1))
	switch {
	case err != nil:
		return nil, err
	case len(content) > MaxDockerfileSize:
		return nil, newTooLargeError(name)
	case bytes.IndexByte(content, 0) >= 0:
		return nil, wire.Errorf(wire.Invalid, "%s contains NUL bytes, as UTF-16 does; save it as UTF-8", name)
	}
	return content, nil
}

func newTooLargeError(name string) error {
	return wire.Errorf(wire.TooLarge, "%s is larger than the limit of %d MiB", name, MaxDockerfileSize>>20)
}
