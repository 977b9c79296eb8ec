// Package guestbin provides the programs that Berth starts: the guest for a platform, and the host-only programs.
package guestbin

import (
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/berth/berth/internal/filelock"
)

// partialSuffix marks a guest that is still being written.
const partialSuffix = ".partial"

// Resolver finds guests.
type Resolver struct {
	// Sources are compiled unless a program is prebuilt.
	Sources Sources
	// Cache is the directory for guests that are unpacked or built.
	Cache string
	// Progress is told when a build starts.
	Progress io.Writer
}

// program is one of the binaries that a Resolver provides.
type program struct {
	// name is that of its directory in cmd.
	name         string
	goos, goarch string
}

// formatName returns the name of the binary's file, such as berth-guest-linux-amd64.
func (p program) formatName() string { return p.name + "-" + p.goos + "-" + p.goarch }

func isSupported(goos, goarch string) bool {
	return (goos == "linux" || goos == "darwin") && (goarch == "amd64" || goarch == "arm64")
}

// GuestPath returns the guest that BERTH_GUEST names, else a prebuilt one, else one
// compiled from Sources. The last two are cached by content, and a compiled one by toolchain too.
func (r Resolver) GuestPath(ctx context.Context, goos, goarch string) (string, error) {
	if !isSupported(goos, goarch) {
		return "", fmt.Errorf("there is no guest for %s/%s: Berth runs on amd64 and arm64", goos, goarch)
	}
	guest := program{name: "berth-guest", goos: goos, goarch: goarch}
	if provided := os.Getenv("BERTH_GUEST"); provided != "" {
		return resolveOverride(provided, guest)
	}
	return r.unpackOrCompile(ctx, guest)
}

// EgressPath returns the egress program for this machine.
func (r Resolver) EgressPath(ctx context.Context) (string, error) {
	return r.findHostProgram(ctx, "berth-egress")
}

// LayersPath returns berth-layers for this machine.
func (r Resolver) LayersPath(ctx context.Context) (string, error) {
	if runtime.GOOS != "linux" {
		return "", fmt.Errorf("layers need a Linux host: %w", errors.ErrUnsupported)
	}
	return r.findHostProgram(ctx, "berth-layers")
}

// ImagesPath returns berth-images for this machine.
func (r Resolver) ImagesPath(ctx context.Context) (string, error) {
	return r.findHostProgram(ctx, "berth-images")
}

// findHostProgram returns the named program for this machine. It is found as the guest is: in
// the directory that BERTH_GUEST names, or beside the file that it names, if it is there.
func (r Resolver) findHostProgram(ctx context.Context, name string) (string, error) {
	target := program{name: name, goos: runtime.GOOS, goarch: runtime.GOARCH}
	if provided := os.Getenv("BERTH_GUEST"); provided != "" {
		for _, dir := range []string{provided, filepath.Dir(provided)} {
			path := filepath.Join(dir, target.formatName())
			if _, err := os.Stat(path); err == nil {
				return filepath.Abs(path)
			}
		}
	}
	return r.unpackOrCompile(ctx, target)
}

func (r Resolver) unpackOrCompile(ctx context.Context, target program) (string, error) {
	embedded := target.formatName()
	if sum, err := fs.ReadFile(prebuilt, embedded+".sha256"); err == nil {
		return r.ensureCached(formatFileName(target, string(sum)), func(path string) error { return unpackPrebuilt(embedded+".gz", path) })
	}
	sum, err := r.Sources.getHash()
	if err != nil {
		return "", err
	}
	prefix := formatFileName(target, sum) + "."
	goTool, err := exec.LookPath("go")
	if err != nil {
		return r.findLatestBuild(target, prefix)
	}
	toolchain, err := hashToolchain(goTool)
	if err != nil {
		return "", err
	}
	return r.ensureCached(prefix+toolchain, func(path string) error { return r.compileProgram(ctx, goTool, target, path) })
}

func formatFileName(target program, sum string) string {
	return fmt.Sprintf("%s-%.16s", target.formatName(), sum)
}

// hashToolchain changes when Go is upgraded. It does not run `go version`, which would slow every cold start.
// This program's own version covers a goTool that is only a version manager's wrapper.
func hashToolchain(goTool string) (string, error) {
	info, err := os.Stat(goTool)
	if err != nil {
		return "", fmt.Errorf("identify the Go toolchain: %w", err)
	}
	return fmt.Sprintf("%.4x", sha256.Sum256(fmt.Appendln(nil, runtime.Version(), info.Size(), info.ModTime().UnixNano()))), nil
}

// findLatestBuild returns the newest complete guest whose file name starts with prefix, for a process without Go.
func (r Resolver) findLatestBuild(target program, prefix string) (string, error) {
	entries, _ := os.ReadDir(r.Cache)
	var latest fs.FileInfo
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) || strings.HasSuffix(entry.Name(), partialSuffix) {
			continue
		}
		if info, err := entry.Info(); err == nil && (latest == nil || info.ModTime().After(latest.ModTime())) {
			latest = info
		}
	}
	if latest == nil {
		return "", fmt.Errorf("this build of Berth has no %s in it, and Go is not on the PATH to compile one; "+
			"use a release or `make build`, or set BERTH_GUEST to a directory that has it", target.formatName())
	}
	return filepath.Join(r.Cache, latest.Name()), nil
}

// resolveOverride takes a binary, or a directory of them named berth-guest-OS-ARCH.
func resolveOverride(path string, guest program) (string, error) {
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		path = filepath.Join(path, guest.formatName())
		_, err = os.Stat(path)
	}
	if err == nil && guest.goos == "linux" {
		err = checkStatic(path, guest.goarch)
	}
	if err != nil {
		return "", fmt.Errorf("BERTH_GUEST: %w", err)
	}
	return filepath.Abs(path)
}

func checkStatic(path, goarch string) error {
	f, err := elf.Open(path)
	if err != nil {
		return fmt.Errorf("%s is not a Linux binary: %w", path, err)
	}
	defer func() { _ = f.Close() }()
	if f.Machine != map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[goarch] || f.Section(".interp") != nil {
		return fmt.Errorf("%s is not a static binary for %s; build it with CGO_ENABLED=0", path, goarch)
	}
	return nil
}

// ensureCached has one process make the file while the others wait for it.
func (r Resolver) ensureCached(fileName string, write func(path string) error) (string, error) {
	path := filepath.Join(r.Cache, fileName)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	unlock, err := filelock.LockDir(context.Background(), r.Cache)
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	partial := path + partialSuffix
	_ = os.Remove(partial)
	if err := write(partial); err != nil {
		return "", err
	}
	f, err := os.Open(partial)
	if err != nil {
		return "", err
	}
	if err := errors.Join(f.Chmod(0o755), f.Sync(), f.Close()); err != nil {
		return "", err
	}
	return path, os.Rename(partial, path)
}

func (r Resolver) compileProgram(ctx context.Context, goTool string, target program, path string) error {
	_, _ = fmt.Fprintf(r.Progress, "berth: compiling %s, once\n", target.formatName())
	dir := filepath.Join(r.Cache, "sources")
	_ = os.RemoveAll(dir)
	defer func() { _ = os.RemoveAll(dir) }()
	if err := os.CopyFS(dir, r.Sources.files); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, goTool, "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./cmd/"+target.name)
	// The caller's own flags, such as -race or -mod=vendor, are not for this module.
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+target.goos, "GOARCH="+target.goarch,
		"GOWORK=off", "GOFLAGS=-mod=readonly", "GOAMD64=v1")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("compile %s: %w: %s", target.name, err, strings.Join(strings.Fields(string(out)), " "))
	}
	return nil
}
