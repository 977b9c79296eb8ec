package testbed

import (
	"os"
	"path/filepath"
)

func init() {
	Engines = append(Engines, "apptainer")
	Targets = append(Targets, Target{Name: "singularity", Engine: "apptainer", Bash: true, Confined: true, Setup: func(s *Fixture) {
		s.Set("backend", "singularity", "singularity_image", ApptainerPath("debian"))
	}})
}

// ApptainerPath is one of the test images: the directory debian, or the Docker archive busybox.tar.
func ApptainerPath(name string) string { return filepath.Join(os.Getenv("BERTH_TEST_APPTAINER"), name) }
