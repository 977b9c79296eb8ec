package mirror

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/wire"
)

func TestAVolumeWhereACopyWasIsLeftAlone(t *testing.T) {
	for _, c := range []struct {
		target, mount string
		isPreserved   bool
	}{
		{"data", "data", true}, {"data", "data/inner", true}, {"data/inner", "data", true},
		{"data", "database", false}, {"home/token", "home", false},
	} {
		root := t.TempDir()
		s, target := &service{home: filepath.Join(root, "home")}, filepath.Join(root, c.target)
		file := filepath.Join(target, "inner", "file")
		err := errors.Join(s.claimTarget(wire.MirrorRequest{Owner: "a"}, target), os.MkdirAll(filepath.Dir(file), 0o700),
			os.WriteFile(file, nil, 0o600),
			s.releaseTargets("a", nil, []string{filepath.Join(root, c.mount)}))
		if _, statErr := os.Stat(file); err != nil || (statErr == nil) != c.isPreserved {
			t.Errorf("%+v: got %v, %v", c, err, statErr)
		}
		err = s.releaseTargets("a", nil, nil)
		if _, statErr := os.Stat(file); err != nil || statErr == nil {
			t.Errorf("%+v: the copy outlived the mount: %v", c, err)
		}
	}
}

func TestANewPodKeepsTheImagesFiles(t *testing.T) {
	for _, copiedAgain := range []bool{false, true} {
		root := t.TempDir()
		s, target, req := &service{home: filepath.Join(root, "home")}, filepath.Join(root, "hosts"), wire.MirrorRequest{Owner: "a", Displace: true}
		// In a new pod, what was displaced is back, and the home still has its marks.
		err := errors.Join(os.WriteFile(target, []byte("image"), 0o600), s.claimTarget(req, target), os.Rename(target+displacedSuffix, target))
		if copiedAgain {
			err = errors.Join(err, s.claimTarget(req, target), os.WriteFile(target, []byte("copy"), 0o600))
		}
		err = errors.Join(err, s.releaseTargets("a", nil, nil))
		if text, _ := os.ReadFile(target); err != nil || string(text) != "image" {
			t.Errorf("copied again %v: got %q, %v", copiedAgain, text, err)
		}
	}
}

func TestOnlyTemporaryCopiesAreDeletedOnStop(t *testing.T) {
	for deleteOnStop, expected := range map[bool]string{false: "copy", true: "original"} {
		s := newService(make(proc.Gate, 1), t.TempDir())
		path := filepath.Join(s.home, "token")
		if err := os.WriteFile(path, []byte("original"), 0o600); err != nil {
			t.Fatal(err)
		}
		req := wire.MirrorRequest{Owner: "a", Displace: true, DeleteOnStop: deleteOnStop, Targets: []string{"token"}}
		_, err := s.compareEntries(t.Context(), req, nil)
		err = errors.Join(err, os.WriteFile(path, []byte("copy"), 0o600), s.deleteTemporaryCopies())
		if text, _ := os.ReadFile(path); err != nil || string(text) != expected {
			t.Errorf("DeleteOnStop %t: got %q and error %v, expected %q", deleteOnStop, text, err, expected)
		}
	}
}
