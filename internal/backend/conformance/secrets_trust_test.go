package conformance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/guest/inherit"
	"github.com/berth/berth/internal/testbed"
)

const debianBundlePath = "/etc/ssl/certs/ca-certificates.crt"

func TestSystemTrustStoreHasTheSandboxsAuthority(t *testing.T) {
	t.Parallel()
	testbed.EachIf(t, isInjectionTarget, func(t *testing.T, fixture *testbed.Fixture) {
		f := newInjectionFixture(t, fixture, "host.berth.internal")
		f.runWithToken(canaryToken, "create", "--secret", "GITHUB_TOKEN@"+f.host)
		testbed.Equal(t, f.OK("exec", "env -i "+f.checkCommand), authorizedAnswer)
		if fixture.Target.Name == "native" {
			return
		}
		if hasOtherUsers(fixture.Target) {
			const printVariables = `su -c 'test -r "${JAVA_TOOL_OPTIONS#*=}" && test -r "$NODE_EXTRA_CA_CERTS" && echo restored' -`
			testbed.Equal(t, f.OK("exec", printVariables), "restored\n")
		}

		// A package's update-ca-certificates replaces the bundle.
		f.OK("exec", "B="+debianBundlePath+"; sed '/END CERT/q' $B >$B.new && mv $B.new $B && cp $B /opt/expected")
		testbed.Equal(t, f.OK("exec", "env -i "+f.checkCommand), authorizedAnswer)

		f.runWithToken(canaryToken, "fork", "copy")
		testbed.Equal(t, f.OK("exec", "--task", "copy", "env -i "+f.checkCommand+"; grep -c BEGIN "+debianBundlePath), authorizedAnswer+"2\n")
		if fixture.Target.Name == "docker" { // whose export takes seconds, and has the same filter
			return
		}
		f.OK("snapshot", "save", "saved")
		f.OK("snapshot", "export", "saved", "exported")
		f.OK("exec", "--task", "exported", "--image", "exported", "cmp /opt/expected "+debianBundlePath)
	})
}

func TestGitAndJavaKeepTheirVariablesThroughSuAndSudo(t *testing.T) {
	t.Parallel()
	isApplicable := func(target testbed.Target) bool { return isInjectionTarget(target) && hasOtherUsers(target) }
	testbed.EachIf(t, isApplicable, func(t *testing.T, fixture *testbed.Fixture) {
		f := newInjectionFixture(t, fixture, "host.berth.internal")
		f.serveGitRepository()
		packagesVolume := testbed.GetRootfsPath(t, "packages") + ":/packages:ro"
		f.runWithToken(canaryToken, "create", "--secret", "GITHUB_TOKEN@"+f.host, "--volume", packagesVolume)
		f.OK("exec", "dpkg-deb --extract /packages/sudo_*.deb /tmp/sudo && cp -a /tmp/sudo/{etc,usr} / && visudo -csOPf "+inherit.SudoersPath)
		check := `'git ls-remote https://` + f.host + `/a.git && test -r "${JAVA_TOOL_OPTIONS#*=}" && test -r "$NODE_EXTRA_CA_CERTS" && id -un'`
		testbed.Equal(t, f.OK("exec", "su -c "+check+" - && sudo -u nobody sh -c "+check), "root\nnobody\n")
		// A project's sandbox gets the git identity for its other repositories through this variable.
		readIdentity := "git config --file /tmp/system user.name Name && GIT_CONFIG_SYSTEM=/tmp/system sudo git config user.name"
		testbed.Equal(t, f.OK("exec", readIdentity), "Name\n")
	})
}

func TestAuthorityStaysOutOfAMountedTrustStore(t *testing.T) {
	t.Parallel()
	f := newInjectionFixture(t, testbed.On(t, testbed.NativeImage), "host.berth.internal")
	bundlePath := f.Write("certs/ca-certificates.crt", f.server.RootPEM)
	f.runWithToken(canaryToken, "create", "--secret", "GITHUB_TOKEN@"+f.host, "--volume", filepath.Dir(bundlePath)+":/etc/ssl/certs")
	testbed.Equal(t, f.OK("exec", f.checkCommand), authorizedAnswer)
	content, err := os.ReadFile(bundlePath)
	testbed.Must(t, err)
	testbed.Equal(t, string(content), f.server.RootPEM)
}

func TestSystemTrustStoreGetsALaterSecretsAuthority(t *testing.T) {
	t.Parallel()
	f := newInjectionFixture(t, testbed.On(t, testbed.NativeImage), "host.berth.internal")
	original := f.OK("exec", "cat "+debianBundlePath)
	f.runWithToken(canaryToken, "create", "--secret", "GITHUB_TOKEN@"+f.host)
	testbed.Equal(t, f.OK("exec", "env -i "+f.checkCommand), authorizedAnswer)
	updated := f.OK("exec", "cat "+debianBundlePath)
	testbed.Equal(t, strings.HasPrefix(updated, original) && string(inherit.RemoveAuthorities([]byte(updated))) == original, true)
}
