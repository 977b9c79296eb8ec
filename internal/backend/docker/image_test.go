package docker_test

import (
	"crypto/rand"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestImages(t *testing.T) {
	const debian, busybox = "FROM " + testbed.Debian, "FROM " + testbed.Busybox
	const entrypoint = `RUN printf '#!/bin/sh\necho "$GIVEN" >/tmp/seen; export MADE=yes; exec "$@"\n' >/entry && chmod +x /entry`
	for _, c := range []struct {
		name           string
		dockerfile     []string
		settings       []string
		text, expected string
	}{
		{"an entrypoint that fails", []string{busybox, `ENTRYPOINT ["/bin/false"]`}, nil, `pwd`, "/workspace\n"},
		{"a named user", []string{debian, `RUN useradd -m -u 1500 -G audio app && echo 'export RC=read' >>/home/app/.bashrc`, `USER app`}, nil,
			`touch /workspace/a ~/b /root/c /tmp/d && id && echo $HOME $RC && ls /root/b && { touch /etc/x 2>/dev/null || echo confined; } >/dev/stdout`,
			"uid=1500(app) gid=1500(app) groups=1500(app),29(audio)\n/home/app read\n/root/b\nconfined\n"},
		{"a numbered user with no entry", []string{busybox, `USER 1600:1700`}, nil, `touch a ~/b && id -u && id -g && whoami`, "1600\n1700\nberth\n"},
		{"a user without a passwd file", []string{busybox, `RUN rm /etc/passwd`, `USER 1600`}, nil, `echo $HOME`, "/root\n"},
		{"a named user in memory", []string{debian, `RUN useradd -m app && echo 'export RC=read' >>/home/app/.bashrc`, `USER app`}, []string{"container_persistent", "false"},
			`touch a ~/b && echo $RC && stat -fc %T . ~ /root`, "read\ntmpfs\ntmpfs\ntmpfs\n"},
		{"its own PATH", []string{debian, `ENV PATH=/opt/t/bin:$PATH`}, nil, `echo $PATH`, "/opt/t/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n"},
		{"tools in /root", []string{debian, `WORKDIR /testbed`,
			`RUN mkdir -p /root/env/bin /workspace && ln -s /bin/echo /root/env/bin/tool && echo seeded >/workspace/f && printf '[ -z "$PS1" ] && return\nPATH=/root/env/bin:$PATH\n' >>/root/.bashrc`}, nil,
			`pwd; tool active; cat /workspace/f; grep -c ' /root ' /proc/mounts`, "/testbed\nactive\nseeded\n1\n"},
		{"a kept entrypoint", []string{busybox, entrypoint, `ENTRYPOINT ["/entry"]`}, []string{"docker_keep_entrypoint", "true", "docker_env", `{"GIVEN": "given"}`},
			`cat /tmp/seen; echo $MADE $PPID`, "given\nyes 1\n"},
		{"a configured cwd", []string{busybox, `WORKDIR /testbed`}, []string{"cwd", "/made/here"}, `pwd`, "/made/here\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			fixture := newDockerFixture(t)
			fixture.Set(c.settings...)
			testbed.Equal(t, fixture.OK("exec", "--image", testbed.BuildImage(t, c.dockerfile...), c.text), c.expected)
		})
	}
}

func TestEngineFailureIsNotAMissingPasswdFile(t *testing.T) {
	fixture := newDockerFixture(t)
	image := testbed.BuildImage(t, "FROM "+testbed.Busybox, "RUN echo app:x:1500:1500::/home/app:/bin/sh >>/etc/passwd", "USER app",
		"LABEL unique="+rand.Text()) // so that no cache has its files
	originalEnv := fixture.Env
	wrapCLI(t, fixture, `case $* in *:/etc/passwd*) echo injected failure >&2; exit 1;; esac`)
	assertRejected(t, fixture.Berth("exec", "--image", image, "echo $HOME"), "/etc/passwd", "injected failure")
	fixture.Env = originalEnv
	testbed.Equal(t, fixture.OK("exec", "--image", image, "echo $HOME"), "/home/app\n")
}

func TestImagesThatCannotWork(t *testing.T) {
	fixture := newDockerFixture(t)
	assertRejected(t, fixture.Berth("exec", "--task", "bare", "--image", testbed.BuildImage(t, "FROM "+testbed.Busybox, "RUN rm /bin/sh"),
		"true"), "no shell")

	fixture.Set("docker_keep_entrypoint", "true")
	failing := testbed.BuildImage(t, "FROM "+testbed.Busybox, `ENTRYPOINT ["sh", "-c", "echo no database >&2; exit 9"]`)
	assertRejected(t, fixture.Berth("exec", "--image", failing, "true"), "docker_keep_entrypoint", "code 9", "no database")
	// The failure does not stick to the task.
	testbed.Equal(t, fixture.OK("exec", "echo ok"), "ok\n")
	testbed.Equal(t, len(fixture.Containers()), 2)
}
