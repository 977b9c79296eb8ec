package guestbin

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// sourcesHashName is the file that identifies the sources of a directory of prebuilt programs.
const sourcesHashName = "berth-sources.sha256"

// prebuilt holds PROGRAM-OS-ARCH.gz and PROGRAM-OS-ARCH.sha256 for each program that needs no compiler.
var prebuilt fs.FS = embed.FS{}

// isSupplied means that prebuilt came from UsePrebuilt, so another process of this program lacks it during initialization.
var isSupplied bool

// WritePrebuilt compiles the guest for guestPlatforms and the host-only programs for hostPlatforms, and replaces those in outputDir.
// A platform is OS-ARCH.
func (r Resolver) WritePrebuilt(ctx context.Context, outputDir string, guestPlatforms, hostPlatforms []string) error {
	var targets []program
	for index, platform := range slices.Concat(guestPlatforms, hostPlatforms) {
		goos, goarch, _ := strings.Cut(platform, "-")
		names := []string{"berth-guest"}
		if index >= len(guestPlatforms) {
			names = []string{"berth-egress", "berth-layers", "berth-images"}
		}
		if !isSupported(goos, goarch) {
			return fmt.Errorf("the platform %q is not linux or darwin, a hyphen, and amd64 or arm64", platform)
		}
		for _, name := range names {
			targets = append(targets, program{name: name, goos: goos, goarch: goarch})
		}
	}
	sourcesHash, err := r.Sources.getHash()
	if err != nil {
		return err
	}
	files := map[string][]byte{sourcesHashName: []byte(sourcesHash)}
	for _, target := range targets {
		binaryPath := filepath.Join(r.Cache, target.formatName())
		if err := r.compileProgram(ctx, "go", target, binaryPath); err != nil {
			return err
		}
		binary, err := os.ReadFile(binaryPath)
		if err != nil {
			return err
		}
		var compressed bytes.Buffer
		writer := gzip.NewWriter(&compressed)
		_, err = writer.Write(binary)
		if err := errors.Join(err, writer.Close()); err != nil {
			return fmt.Errorf("compress %s: %w", binaryPath, err)
		}
		files[target.formatName()+".gz"] = compressed.Bytes()
		files[target.formatName()+".sha256"] = fmt.Appendf(nil, "%x", sha256.Sum256(binary))
	}
	return replacePrebuiltFiles(outputDir, files)
}

func replacePrebuiltFiles(dir string, files map[string][]byte) error {
	err := os.MkdirAll(dir, 0o755)
	for _, pattern := range []string{"berth-*-*-*.gz", "berth-*.sha256"} {
		oldNames, _ := fs.Glob(os.DirFS(dir), pattern) // the pattern is valid
		for _, name := range oldNames {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	return err
}

// UsePrebuilt makes every Resolver take programs from files, which is a directory that WritePrebuilt wrote from sources, or its parent.
func UsePrebuilt(files fs.FS, sources Sources) error {
	if paths, _ := fs.Glob(files, "*/"+sourcesHashName); len(paths) == 1 {
		files, _ = fs.Sub(files, path.Dir(paths[0])) // the name is valid
	}
	storedHash, err := fs.ReadFile(files, sourcesHashName)
	if err != nil {
		return fmt.Errorf("the files are not the output of berth-prebuild: %w", err)
	}
	sourcesHash, err := sources.getHash()
	if err != nil {
		return err
	}
	if string(storedHash) != sourcesHash {
		return errors.New("the prebuilt programs are those of another version of Berth; run berth-prebuild again")
	}
	prebuilt = files
	isSupplied = true
	return nil
}

// ExportPrebuilt returns the variables that give the programs of UsePrebuilt to a child process that never calls it.
func (r Resolver) ExportPrebuilt(ctx context.Context) (variables []string, err error) {
	if !isSupplied || os.Getenv("BERTH_GUEST") != "" {
		return nil, nil
	}
	pathsByName := map[string]string{}
	fileNames, _ := fs.Glob(prebuilt, "berth-*-*-*.gz") // the pattern is valid
	for _, fileName := range fileNames {
		parts := strings.Split(strings.TrimSuffix(fileName, ".gz"), "-")
		target := program{name: "berth-" + parts[1], goos: parts[2], goarch: parts[3]}
		if pathsByName[target.formatName()], err = r.unpackOrCompile(ctx, target); err != nil {
			return nil, err
		}
	}
	dirName := fmt.Sprintf("programs-%.8x", sha256.Sum256(fmt.Append(nil, pathsByName)))
	dir, err := r.ensureCached(dirName, func(dir string) error {
		err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700))
		for name, path := range pathsByName {
			err = errors.Join(err, os.Link(path, filepath.Join(dir, name)))
		}
		return err
	})
	return []string{"BERTH_GUEST=" + dir}, err
}

func unpackPrebuilt(name, outputPath string) error {
	compressed, err := fs.ReadFile(prebuilt, name)
	if err != nil {
		return err
	}
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return err
	}
	binary, err := io.ReadAll(reader)
	if err != nil {
		return err
	}
	return os.WriteFile(outputPath, binary, 0o600)
}
