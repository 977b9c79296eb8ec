package inherit

import (
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/wire"
)

func TestMissingZoneIsInstalledOrNamedByPath(t *testing.T) {
	database := t.TempDir()
	directory := t.TempDir()
	for _, c := range []struct {
		install     bool
		value, path string
	}{
		{false, "TZ=:" + directory + "/localtime", directory + "/localtime"},
		{true, "TZ=Asia/Tokyo", database + "/Asia/Tokyo"},
	} {
		env, err := applyTimeZone(&wire.TimeZone{Name: "Asia/Tokyo", Data: []byte("TZif"), Install: c.install}, database, directory)
		data, _ := os.ReadFile(c.path)
		if err != nil || !slices.Equal(env, []string{c.value}) || string(data) != "TZif" {
			t.Errorf("%+v: got %q and the data %q, %v", c, env, data, err)
		}
	}
}

func TestImageKeepsItsOwnSettings(t *testing.T) {
	encode := func(content string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(content)}))
	}
	directory := t.TempDir()
	imageBundle := filepath.Join(directory, "image.pem")
	if err := os.WriteFile(imageBundle, []byte(encode("image")), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("NODE_EXTRA_CA_CERTS", imageBundle)
	t.Setenv("TZ", "Europe/Paris")
	settings := wire.Inherited{Trust: &wire.Trust{HasCertificates: true}, TimeZone: &wire.TimeZone{Name: "JST-9", Fallback: true}}
	env, err := Apply(settings, directory)
	if err == nil {
		err = WriteCertificates(settings.Trust, strings.NewReader(encode("host")), directory)
	}
	path := filepath.Join(directory, "ca-certificates.crt")
	if err != nil || !slices.Contains(env, "NODE_EXTRA_CA_CERTS="+path) || slices.Contains(env, "TZ=JST-9") {
		t.Fatalf("got %q, %v", env, err)
	}
	bundle, _ := os.ReadFile(path)
	if !strings.Contains(string(bundle), encode("image")) || !strings.Contains(string(bundle), encode("host")) {
		t.Error("the bundle lacks the image's or the host's certificate")
	}
}
