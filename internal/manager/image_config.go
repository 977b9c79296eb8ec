package manager

import (
	"path/filepath"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/image"
)

// ReadImageConfig returns the user, directory, variables and labels of a stored image. It reads one file,
// whereas berth.ImageStore.Inspect reads the leases of every sandbox.
func (m *Manager) ReadImageConfig(name string) (berth.ImageConfig, error) {
	profile, err := m.LoadSettings()
	if err != nil {
		return berth.ImageConfig{}, err
	}
	stored, err := image.Open(filepath.Dir(profile.SandboxDir()), image.Programs{}).Get(name)
	return berth.ImageConfig{
		Env: stored.Config.Env, User: stored.Config.User, WorkingDir: stored.Config.WorkingDir, Labels: stored.Config.Labels,
	}, err
}
