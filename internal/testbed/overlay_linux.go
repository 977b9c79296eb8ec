package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// MountOverlayHome puts the BERTH_HOME of a fixture that has no sandbox yet on an overlay, as in a container.
// Native then uses the copy snapshot driver.
func (s *Fixture) MountOverlayHome() {
	s.t.Helper()
	NeedRoot(s.t)
	upperDir := filepath.Join(filepath.Dir(s.Home), "upper")
	workDir := filepath.Join(filepath.Dir(s.Home), "overlay-work")
	Must(s.t, os.Mkdir(upperDir, 0o700))
	Must(s.t, os.Mkdir(workDir, 0o700))
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", s.Home, upperDir, workDir)
	if err := syscall.Mount("overlay", s.Home, "overlay", 0, options); err != nil {
		Skip(s.t, "cannot mount an overlay: "+err.Error())
	}
	s.t.Cleanup(func() {
		s.purge()
		Must(s.t, syscall.Unmount(s.Home, syscall.MNT_DETACH))
	})
}
