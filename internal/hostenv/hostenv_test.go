package hostenv_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/hostenv"
	"github.com/berth/berth/internal/testbed"
)

func TestEachFormOfCertificateSettingIsRead(t *testing.T) {
	fixture := testbed.NewFixture(t)
	for _, name := range hostenv.ListVariables() {
		t.Setenv(name, "")
	}
	var certificates [3]string
	for index := range certificates {
		certificates[index], _ = createIdentity(t)
	}
	t.Setenv("REQUESTS_CA_BUNDLE", fixture.Write("windows.pem", "\ufeff"+strings.ReplaceAll(certificates[0], "\n", "\r\n")))
	t.Setenv("npm_config_cafile", fixture.Write("repeated.pem", "# comment\n"+certificates[0]+certificates[1]))
	t.Setenv("SSL_CERT_DIR", "/nonexistent:"+filepath.Dir(fixture.Write("certs/0123abcd.0", certificates[2])))
	t.Setenv("PIP_CERT", "/nonexistent.pem")
	inherited, warnings := hostenv.Collect(config.LoadDefaults(config.Home{}), backend.Capabilities{HostSystem: true})
	testbed.Equal(t, inherited.Trust.PEM, strings.Join(certificates[:], ""))
	testbed.Equal(t, len(warnings), 1)
	testbed.Contains(t, warnings[0], "PIP_CERT", "/nonexistent.pem")
}

func TestEachFormOfTimeZoneIsRead(t *testing.T) {
	fixture := testbed.NewFixture(t)
	const tokyo = "/usr/share/zoneinfo/Asia/Tokyo"
	link := filepath.Join(fixture.Dir, "localtime")
	testbed.Must(t, os.Symlink(tokyo, link))
	for _, c := range []struct {
		variable, setting, name string
		hasData, warns          bool
	}{
		{variable: "Asia/Tokyo", name: "Asia/Tokyo", hasData: true},
		{variable: ":Asia/Tokyo", name: "Asia/Tokyo", hasData: true},
		{variable: ":" + link, name: "Asia/Tokyo", hasData: true},
		{variable: "JST-9", name: "JST-9"},
		{variable: "", name: "UTC", hasData: true},
		{variable: fixture.Write("secret", "not a zone file")},
		{variable: "Asia/Tokyo", setting: "Europe/Paris", name: "Europe/Paris", hasData: true},
		{variable: "Asia/Tokyo", setting: "Europe/Pariss", name: "Asia/Tokyo", hasData: true, warns: true},
	} {
		t.Setenv("TZ", c.variable)
		settings := config.LoadDefaults(config.Home{})
		settings.Timezone = c.setting
		inherited, warnings := hostenv.Collect(settings, backend.Capabilities{HostSystem: true, SharedFileSystem: true})
		zone := inherited.TimeZone
		if zone.Name != c.name || len(zone.Data) > 0 != c.hasData || len(warnings) > 0 != c.warns {
			t.Errorf("%+v: got %q with %d bytes, and warnings %q", c, zone.Name, len(zone.Data), warnings)
		}
	}
}
