package hostenv_test

import (
	"os/exec"
	"testing"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/hostenv"
	"github.com/berth/berth/internal/testbed"
)

func TestTrustedCertificateBlocksFollowTheirSettings(t *testing.T) {
	testbed.NeedPrograms(t, "openssl")
	fixture := testbed.NewFixture(t)
	for _, name := range hostenv.ListVariables() {
		t.Setenv(name, "")
	}
	var bundle, expected string
	for _, c := range []struct {
		options   []string
		isTrusted bool
	}{
		{nil, true},
		{[]string{"-setalias", "example"}, true},
		{[]string{"-addtrust", "serverAuth", "-addreject", "emailProtection", "-setalias", "example"}, true},
		{[]string{"-addtrust", "emailProtection"}, false},
		{[]string{"-addreject", "serverAuth"}, false},
		{[]string{"-addreject", "anyExtendedKeyUsage"}, false},
	} {
		certificate, _ := createIdentity(t)
		arguments := append([]string{"x509", "-trustout", "-in", fixture.Write("plain.pem", certificate)}, c.options...)
		converted, err := exec.CommandContext(t.Context(), "openssl", arguments...).Output()
		testbed.Must(t, err)
		bundle += string(converted)
		if c.isTrusted {
			expected += certificate
		}
	}
	t.Setenv("SSL_CERT_FILE", fixture.Write("trusted.pem", bundle))
	t.Setenv("PIP_CERT", fixture.Write("binary.der", "\x30\x00"))
	inherited, warnings := hostenv.Collect(config.LoadDefaults(config.Home{}), backend.Capabilities{HostSystem: true})
	testbed.Equal(t, inherited.Trust.PEM, expected)
	testbed.Equal(t, len(warnings), 1)
	testbed.Contains(t, warnings[0], "PIP_CERT", "no certificate in PEM format")
}
