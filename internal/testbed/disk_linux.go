package testbed

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// SmallDisk moves a fixture that has no sandbox yet to a file system of its own, in memory.
func (s *Fixture) SmallDisk(megabytes int) {
	s.t.Helper()
	s.mountHome(func() error {
		return syscall.Mount("none", s.Home, "tmpfs", 0, "mode=700,size="+strconv.Itoa(megabytes)+"m")
	})
}

// mountHome calls mount, which covers Home with an empty file system, and puts the settings there.
func (s *Fixture) mountHome(mount func() error) {
	s.t.Helper()
	NeedRoot(s.t)
	path := filepath.Join(s.Home, "config.yaml")
	settings, err := os.ReadFile(path)
	Must(s.t, err)
	if err := mount(); err != nil {
		Skip(s.t, "cannot mount a file system: "+err.Error())
	}
	s.t.Cleanup(func() {
		s.purge()
		Must(s.t, syscall.Unmount(s.Home, syscall.MNT_DETACH))
	})
	Must(s.t, errors.Join(os.WriteFile(path, settings, 0o600), os.Symlink(sharedCache, filepath.Join(s.Home, "cache"))))
}

// FillDisk takes all the space that is left on a SmallDisk, until free is called.
func (s *Fixture) FillDisk() (free func()) {
	s.t.Helper()
	var home, parent syscall.Stat_t
	if syscall.Stat(s.Home, &home) != nil || syscall.Stat(filepath.Dir(s.Home), &parent) != nil || home.Dev == parent.Dev {
		s.t.Fatal("the fixture has no disk of its own")
	}
	f, err := os.OpenFile(filepath.Join(s.Home, "filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	Must(s.t, err)
	for zeros := make([]byte, 1<<20); err == nil; {
		_, err = f.Write(zeros)
	}
	if _ = f.Close(); !errors.Is(err, syscall.ENOSPC) {
		s.t.Fatal(err)
	}
	// A child that another test has forked may hold the file open until its exec.
	return func() { Must(s.t, errors.Join(os.Truncate(f.Name(), 0), os.Remove(f.Name()))) }
}
