package layer_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/snapshot/layer"
)

// operationInspect changes and describes a tree as root of the user namespace, as a sandbox would.
const operationInspect = "inspect"

type inspectRequest struct {
	// Dir is a plain directory, or the upper directory on LowerDirs. Without it, LowerDirs are mounted read-only.
	Dir       string
	LowerDirs []string
	// ScratchDir does not exist yet.
	ScratchDir string
	// Script is run by bash in the tree. Then MutationCount random changes follow.
	Script        string
	MutationCount int
	Seed          uint64
}

// inspectTree returns a line for each entry, with all that a snapshot must keep.
func inspectTree(request inspectRequest) (lines []string, err error) {
	err = runInMountNamespace(func() error {
		dir, err := mountTree(request)
		if err != nil {
			return err
		}
		if request.Script != "" {
			cmd := exec.Command("/bin/bash", "-ec", request.Script)
			cmd.Dir = dir
			if output, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
		}
		root, err := os.OpenRoot(dir)
		if err != nil {
			return err
		}
		random := rand.New(rand.NewPCG(request.Seed, 0)) //nolint:gosec // the test is seeded
		for range request.MutationCount {
			mutateTree(root, random)
		}
		lines, err = describeEntry(root, ".", map[uint64]string{})
		return err
	})
	return lines, err
}

// mountTree returns the path at which the request's tree is visible. The kernel merges the layers, so it is the reference.
func mountTree(request inspectRequest) (string, error) {
	if len(request.LowerDirs) == 0 {
		return request.Dir, nil
	}
	for _, name := range []string{"", "/empty", "/work", "/mount"} {
		if err := os.Mkdir(request.ScratchDir+name, 0o755); err != nil {
			return "", err
		}
	}
	options := "userxattr,lowerdir="
	for _, dir := range slices.Backward(request.LowerDirs) {
		fd, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return "", err
		}
		options += fmt.Sprintf("/proc/self/fd/%d:", fd)
	}
	options += request.ScratchDir + "/empty"
	if request.Dir != "" {
		options += ",volatile,upperdir=" + request.Dir + ",workdir=" + request.ScratchDir + "/work"
	}
	return request.ScratchDir + "/mount", unix.Mount("overlay", request.ScratchDir+"/mount", "overlay", 0, options)
}

// mutateTree makes one random change. There are few names, so many changes collide, and many fail.
func mutateTree(root *os.Root, random *rand.Rand) {
	pickPath := func() string {
		names := make([]string, 1+random.IntN(3))
		for index := range names {
			names[index] = string(rune('a' + random.IntN(3))) //nolint:gosec // the value is small and not negative
		}
		return path.Join(names...)
	}
	name := pickPath()
	switch random.IntN(16) {
	case 0, 1, 2:
		_ = root.MkdirAll(path.Dir(name), 0o755)
		_ = root.Remove(name)
		_ = root.WriteFile(name, fmt.Append(nil, random.Uint64()), 0o644)
	case 3, 4:
		if file, err := root.OpenFile(name, os.O_RDWR, 0); err == nil {
			_, _ = file.WriteAt(fmt.Append(nil, random.Uint32()), random.Int64N(2)*random.Int64N(1<<16))
			_ = file.Close()
		}
	case 5:
		_ = root.RemoveAll(name)
	case 6:
		_ = root.RemoveAll(name)
		_ = root.MkdirAll(name, 0o750)
	case 7, 8:
		_ = root.Rename(name, pickPath())
	case 9, 10:
		_ = root.Link(name, pickPath()+"-link")
	case 11:
		_ = root.Remove(name)
		_ = root.Symlink([]string{"/etc", "../..", "b"}[random.IntN(3)], name)
	case 12:
		_ = root.Chmod(name, []fs.FileMode{0, 0o400, 0o755 | fs.ModeSetuid, 0o777 | fs.ModeSticky, 0o770 | fs.ModeSetgid}[random.IntN(5)])
	case 13:
		_ = root.Lchown(name, random.IntN(2)*999, random.IntN(2)*65535)
	case 14:
		_ = root.Chtimes(name, time.Time{}, time.Unix(0, random.Int64N(1e18)))
	default:
		if file, err := root.Open(name); err == nil {
			_ = unix.Fsetxattr(int(file.Fd()), "user.test", fmt.Append(nil, random.Uint32()), 0)
			_ = file.Close()
		}
	}
}

// describeEntry describes name and what is below it. linkPaths has the first path of each inode.
func describeEntry(root *os.Root, name string, linkPaths map[uint64]string) (lines []string, err error) {
	info, err := root.Lstat(name)
	if err != nil || info.Mode()&fs.ModeSocket != 0 {
		return nil, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	line := fmt.Sprintf("%q %v %d:%d %d", name, info.Mode(), stat.Uid, stat.Gid, info.ModTime().UnixNano())
	if firstPath, isLink := linkPaths[stat.Ino]; isLink && !info.IsDir() {
		line += " link=" + firstPath
	} else if !info.IsDir() {
		linkPaths[stat.Ino] = name
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		target, _ := root.Readlink(name)
		return []string{line + " " + target}, nil
	}
	file, err := root.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	line += describeXattrs(int(file.Fd()))
	if !info.IsDir() {
		hash := sha256.New()
		_, err := io.Copy(hash, file)
		return []string{fmt.Sprintf("%s size=%d megabytes=%d %.8x", line, stat.Size, stat.Blocks/2048, hash.Sum(nil))}, err
	}
	lines = []string{line}
	names, err := file.Readdirnames(0)
	slices.Sort(names)
	for _, child := range names {
		childLines, childErr := describeEntry(root, path.Join(name, child), linkPaths)
		lines = append(lines, childLines...)
		err = errors.Join(err, childErr)
	}
	return lines, err
}

func describeXattrs(fd int) (text string) {
	buffer := make([]byte, 4096)
	size, _ := unix.Flistxattr(fd, buffer)
	for _, name := range slices.Sorted(strings.SplitSeq(string(buffer[:max(size, 0)]), "\x00")) {
		if size, err := unix.Fgetxattr(fd, name, buffer); err == nil && name != "security.selinux" {
			text += fmt.Sprintf(" %s=%q", name, buffer[:size])
		}
	}
	return text
}

// inspectLiveTree runs request in the tree that options save.
func (f *fixture) inspectLiveTree(options layer.SaveOptions, request inspectRequest) (lines []string) {
	f.t.Helper()
	request.Dir = options.LiveDir
	request.LowerDirs = f.ListPaths(options.Base)
	request.ScratchDir = f.newPath()
	requireSuccess(f.t, f.Run(f.t.Context(), layer.Call{Operation: operationInspect, Request: request, Result: &lines}))
	return lines
}

func (f *fixture) runScript(options layer.SaveOptions, script string) []string {
	f.t.Helper()
	return f.inspectLiveTree(options, inspectRequest{Script: script})
}

// requireTree checks the tree of chain, both mounted and copied.
func (f *fixture) requireTree(chain layer.Chain, expected []string) {
	f.t.Helper()
	requireSameLines(f.t, "the mounted chain", f.runScript(layer.SaveOptions{Base: chain}, ""), expected)
	requireSameLines(f.t, "the copied chain", f.runScript(f.materializeChain(chain), ""), expected)
}
