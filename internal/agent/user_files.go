package agent

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/secret"
)

const (
	// maxUserFileSize and maxUserFilesSize bound the instructions, commands and skills that enter a sandbox.
	maxUserFileSize  = 8 << 20
	maxUserFilesSize = 64 << 20
	// maxUserFileDepth ends a cycle of symbolic links.
	maxUserFileDepth = 12
)

// credentialFilePatterns match the names of files that hold keys by convention.
var credentialFilePatterns = []string{
	".env", ".env.*", "*.env", ".npmrc", "npmrc", ".netrc", ".pypirc", ".git-credentials", "*.pem", "*.key", "*.p12", "id_rsa", "id_ed25519",
	"auth.json", "credentials.json", ".credentials.json", "oauth_creds.json", "token.json", "secrets.json",
}

// skippedDirNames hold what a skill has installed or cached for the host, or may hold credentials.
var skippedDirNames = []string{".git", ".system", ".venv", ".ssh", ".aws", "__pycache__", nodeModules}

func isCredentialFile(name string) bool {
	return slices.ContainsFunc(credentialFilePatterns, func(pattern string) bool {
		isMatch, _ := path.Match(pattern, name) // the patterns are valid
		return isMatch
	})
}

// userFilePacker writes the user's files as a tar archive of the sandbox's home directory.
type userFilePacker struct {
	buffer  bytes.Buffer
	archive *tar.Writer
	// keys are the values that no file may contain.
	keys []string
	// names are the files in the archive.
	names []string
	// omitted describes the files that were left out.
	omitted []string
}

// packUserFiles returns a packer whose archive is complete.
func (p *Plan) packUserFiles() (*userFilePacker, error) {
	packer := &userFilePacker{}
	packer.archive = tar.NewWriter(&packer.buffer)
	for _, api := range p.endpoints {
		if len(api.key) >= secret.MinLength {
			packer.keys = append(packer.keys, api.key)
		}
	}
	for _, name := range p.Preset.userFiles {
		packer.addTree(p.host.locateFile(name), path.Join(p.Preset.configDir, name))
	}
	for _, name := range p.Preset.homeFiles {
		packer.addTree(filepath.Join(p.host.home, name), name)
	}
	if p.Preset.instructionsFile != "" {
		p.addImports(packer, p.host.locateFile(p.Preset.instructionsFile), path.Join(p.Preset.configDir, p.Preset.instructionsFile))
	}
	return packer, packer.archive.Close()
}

// addImports adds the Markdown files that the instructions at source import as @PATH, if they belong in the agent's config directory.
// target is the path of source in the archive.
func (p *Plan) addImports(packer *userFilePacker, source, target string) {
	content, _ := os.ReadFile(source)            // addFile has reported a failure
	realPath, _ := filepath.EvalSymlinks(source) // likewise
	for word := range strings.FieldsSeq(string(content)) {
		reference, isImport := strings.CutPrefix(strings.TrimRight(word, ".,;:)"), "@")
		if !isImport || path.Ext(reference) != ".md" {
			continue
		}
		candidates := []string{filepath.Join(filepath.Dir(source), reference), filepath.Join(filepath.Dir(realPath), reference)}
		importTarget := path.Join(path.Dir(target), reference)
		if name, isInHome := strings.CutPrefix(reference, "~/"); isInHome {
			candidates = []string{filepath.Join(p.host.home, name)}
			importTarget = path.Clean(name)
		} else if path.IsAbs(reference) {
			candidates = []string{reference}
			importTarget = reference
		}
		index := slices.IndexFunc(candidates, func(name string) bool {
			info, err := os.Stat(name)
			return err == nil && info.Mode().IsRegular()
		})
		switch {
		case index < 0 || slices.Contains(packer.names, importTarget):
		case !strings.HasPrefix(importTarget, p.Preset.configDir+"/"):
			packer.omitted = append(packer.omitted, fmt.Sprintf("%s (an import needs a relative path within ~/%s)", word, p.Preset.configDir))
		default:
			packer.addTree(candidates[index], importTarget)
			if slices.Contains(packer.names, importTarget) {
				p.addImports(packer, candidates[index], importTarget)
			}
		}
	}
}

// addTree follows symbolic links, which dotfile managers and skill installers make. A missing source is no error.
func (u *userFilePacker) addTree(source, target string) {
	info, err := os.Stat(source)
	switch {
	case err != nil || slices.Contains(skippedDirNames, info.Name()) || strings.Count(target, "/") > maxUserFileDepth:
	case info.IsDir():
		entries, _ := os.ReadDir(source) // the agent on the host cannot read them either
		for _, entry := range entries {
			u.addTree(filepath.Join(source, entry.Name()), path.Join(target, entry.Name()))
		}
	case info.Mode().IsRegular():
		if reason := u.addFile(source, target, info); reason != "" {
			u.omitted = append(u.omitted, source+" ("+reason+")")
		}
	}
}

// addFile returns why it has left the file out, or "".
func (u *userFilePacker) addFile(source, target string, info fs.FileInfo) (reason string) {
	realPath, _ := filepath.EvalSymlinks(source) // reading reports a failure
	switch {
	case isCredentialFile(info.Name()) || isCredentialFile(filepath.Base(realPath)):
		return "it may hold a key"
	case info.Size() > maxUserFileSize:
		return fmt.Sprintf("it is over %d MiB", maxUserFileSize>>20)
	case int64(u.buffer.Len())+info.Size() > maxUserFilesSize:
		return fmt.Sprintf("the files are over %d MiB together", maxUserFilesSize>>20)
	}
	content, err := os.ReadFile(source)
	if err != nil {
		return "it cannot be read"
	}
	if slices.ContainsFunc(u.keys, func(key string) bool { return bytes.Contains(content, []byte(key)) }) {
		return "it holds the API key"
	}
	header := &tar.Header{Name: target, Mode: int64(getPublicMode(info.Mode())), Size: int64(len(content)), ModTime: info.ModTime()}
	if err := u.archive.WriteHeader(header); err != nil {
		return err.Error()
	}
	_, _ = u.archive.Write(content) // it has the header's size, and goes to memory
	u.names = append(u.names, target)
	return ""
}
