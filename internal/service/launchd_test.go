package service

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/subprocess"
)

// fakeLaunchctl keeps launchd's rules: a disabled or loaded agent cannot be bootstrapped,
// and one that is not loaded cannot be printed, started or booted out.
const fakeLaunchctl = `cd "$0"; case $1 in
enable) rm -f disabled ;;
disable) touch disabled ;;
bootstrap) [ ! -e disabled ] && [ ! -e loaded ] && [ -f "$3" ] && touch loaded || exit 5 ;;
print|kickstart) [ -e loaded ] || exit 113 ;;
bootout) rm loaded || exit 3 ;;
*) exit 64 ;;
esac`

func TestLaunchdAgent(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	m := launchd{subprocess.Command{Path: "sh", Args: []string{"-c", fakeLaunchctl, dir}}, filepath.Join(dir, "agents"), "gui/501"}
	home := config.Home{Root: "/Users/a & <b>/state", Profile: "coder"}
	expect := func(err error, loaded, disabled bool) {
		t.Helper()
		if err != nil || m.isStarting(ctx, home) != loaded || pathExists(filepath.Join(dir, "disabled")) != disabled {
			t.Fatalf("error %v; want loaded %v and disabled %v", err, loaded, disabled)
		}
	}
	expect(m.install(ctx, home), false, true)
	for range 2 {
		expect(m.start(ctx, home), true, false)
		expect(m.install(ctx, home), true, false)
	}
	var plist struct {
		Args []string `xml:"dict>array>string"`
		Env  []string `xml:"dict>dict>string"`
	}
	text, _ := os.ReadFile(m.getServicePath(home))
	if err := xml.Unmarshal(text, &plist); err != nil || strings.Join(plist.Args[1:], " ") != "--profile coder gateway run --manager launchd" || plist.Env[0] != home.Root {
		t.Errorf("%v:\n%s", err, text)
	}
	for range 2 {
		expect(m.stop(ctx, home), false, true)
	}
	if err := m.uninstall(ctx, home); err != nil || pathExists(m.getServicePath(home)) {
		t.Errorf("the agent is left: %v", err)
	}
}

func TestPausesGrowUntilARunLasts(t *testing.T) {
	var a attempt
	var pauses []float64
	now := time.Now()
	for _, uptime := range slices.Concat(slices.Repeat([]time.Duration{time.Second}, 8), []time.Duration{stableUptime, 0, 0}) {
		a = a.planNextAttempt(now)
		pauses, now = append(pauses, a.At.Sub(now).Seconds()), a.At.Add(uptime)
	}
	if expected := []float64{0, 0, 2, 4, 8, 16, 32, 60, 60, 0, 0}; !slices.Equal(pauses, expected) {
		t.Errorf("%v, expected %v", pauses, expected)
	}
}
