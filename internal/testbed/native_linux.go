package testbed

func init() {
	Targets = append(Targets, Target{Name: "native", Bash: true, Confined: true, Setup: func(s *Fixture) {
		if err := tryNative(); err != nil {
			Skip(s.t, err.Error())
		}
		needHostTools(s.t)
		s.Set("backend", "native")
	}})
	Targets = append(Targets, Target{Name: NativeImage, Engine: "rootfs", Bash: true, Confined: true, Setup: func(s *Fixture) {
		if err := tryNative(); err != nil {
			Skip(s.t, err.Error())
		}
		s.AddImage(Debian)
		// `auto` selects native for a stored image. If it did not, no engine would answer.
		s.Set("docker_image", Debian, "docker_binary", "false")
	}})
}
