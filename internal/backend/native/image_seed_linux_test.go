package native_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/testbed"
)

func TestFirstShellFindsTheSeededFiles(t *testing.T) {
	for name, test := range map[string]struct{ instructions, command, expected string }{
		"bash on a PATH in the home directory": {
			instructions: "RUN mkdir /root/bin && cp /bin/bash /root/bin\nENV PATH=/root/bin:/usr/bin:/bin",
			command:      "readlink /proc/$$/exe", expected: "/root/bin/bash\n",
		},
		"bash behind a link into /run": {
			instructions: "RUN mv /bin/bash /run/bash && ln -s /run/bash /bin/bash",
			command:      "readlink /proc/$$/exe", expected: "/run/bash\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			fixture := newImageFixture(t)
			dockerfile := fixture.Write("context/Dockerfile", "FROM "+testbed.Debian+"\n"+test.instructions+"\n")
			fixture.OK("build", "-t", "seeded", filepath.Dir(dockerfile))
			testbed.Equal(t, fixture.OK("exec", "--image", "seeded", test.command), test.expected)
		})
	}
}

func TestFilesAreSeededOnceAfterTheCreatorIsKilled(t *testing.T) {
	fixture := newFixture(t)
	importImage(t, fixture, "app", image.Config{}, imageFile{name: "workspace/seeded", content: "text\n"})
	fixture.OK("create", "--image", "app")

	// This is the record of a creator that was killed while the guest booted.
	paths, _ := filepath.Glob(filepath.Join(fixture.Home, "sandboxes/*/*/sandbox.json"))
	testbed.Equal(t, len(paths), 1)
	record, err := os.ReadFile(paths[0])
	testbed.Must(t, err)
	testbed.Contains(t, string(record), `"made"`, `"seeded": true`)
	earlierRecord := strings.NewReplacer(`"made"`, `"making"`, `"seeded": true`, `"seeded": false`).Replace(string(record))
	testbed.Must(t, os.WriteFile(paths[0], []byte(earlierRecord), 0o600))

	fixture.OK("exec", "rm seeded")
	fixture.OK("stop")
	testbed.Equal(t, fixture.OK("exec", "ls /workspace"), "")
}

func TestImageFilesInTemporaryDirsAreVisibleUntilDeleted(t *testing.T) {
	fixture := newFixture(t)
	var config image.Config
	config.WorkingDir = "/tmp/project"
	importImage(t, fixture, "app", config,
		imageFile{name: "tmp/project/main", content: "main\n"}, imageFile{name: "var/tmp/answer", content: "answer\n"})
	const showFiles = "cat main /var/tmp/answer; stat -c %a /tmp /var/tmp"
	const expected = "main\nanswer\n1777\n1777\n"
	testbed.Equal(t, fixture.OK("exec", "--image", "app", showFiles), expected)

	fixture.OK("exec", "echo edited >main; rm /var/tmp/answer")
	fixture.OK("fork", "child")
	testbed.Equal(t, fixture.OK("exec", "--task", "child", "cat main; ls /var/tmp"), "edited\n")

	fixture.OK("stop")
	testbed.Equal(t, fixture.OK("exec", showFiles), expected)
}

func TestImageFilesInTmpAreOmittedPastTheLimit(t *testing.T) {
	fixture := newLimitedFixture(t, "64")
	importImage(t, fixture, "app", image.Config{},
		imageFile{name: "tmp/large", content: strings.Repeat("x", 13<<20)}, imageFile{name: "var/tmp/small", content: "small\n"})
	output := fixture.OK("exec", "--image", "app", "test ! -e /tmp/large && cat /tmp/* /var/tmp/small")
	testbed.Contains(t, output, "files in /tmp were not copied", "exceed 12 MiB", "small\n")
}

func TestImageVolumesExist(t *testing.T) {
	fixture := newFixture(t)
	var config image.Config
	config.Volumes = map[string]struct{}{"/srv/data": {}, "/run/cache": {}, "/workspace/modules": {}, "/file": {}}
	importImage(t, fixture, "app", config, imageFile{name: "file", content: "text"})
	fixture.OK("exec", "--image", "app", "--mount-cwd", "touch /srv/data/file /run/cache/file && test ! -e /workspace/modules")
}
