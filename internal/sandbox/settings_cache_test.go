package sandbox

import (
	"os"
	"testing"
	"time"

	"github.com/berth/berth/internal/config"
)

func TestSettingsAreLoadedOnceForEachVersion(t *testing.T) {
	home := config.Home{Root: t.TempDir(), Profile: "default"}
	writeTimeout := func(seconds string, age time.Duration) {
		if err := os.WriteFile(home.ConfigPath(), []byte("terminal:\n  timeout: "+seconds+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(home.ConfigPath(), time.Time{}, time.Now().Add(-age)); err != nil {
			t.Fatal(err)
		}
	}
	requireTimeout := func(expected float64) *config.Config {
		t.Helper()
		profile, err := LoadProfile(Options{Home: home.Root, Profile: home.Profile})
		if err != nil {
			t.Fatal(err)
		}
		if actual := profile.Config.Terminal.Timeout; actual != expected {
			t.Fatalf("terminal.timeout is %v, expected %v", actual, expected)
		}
		return profile.Config
	}
	writeTimeout("11", time.Hour)
	if first, second := requireTimeout(11), requireTimeout(11); first != second {
		t.Error("unchanged settings were loaded twice")
	}
	writeTimeout("22", time.Minute)
	requireTimeout(22)
	t.Setenv("TERMINAL_TIMEOUT", "33")
	requireTimeout(33)
}
