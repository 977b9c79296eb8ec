package image

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestWhatArgumentsMean(t *testing.T) {
	lookPath := func(name string) (string, error) {
		if name == "berth" || name == "sh" {
			return "/bin/" + name, nil
		}
		return "", exec.ErrNotFound
	}
	const no = "(a command)"
	for args, expected := range map[string][2]string{
		"":                          {"berth", no},
		"--version":                 {"berth --version", no},
		"sh gateway run":            {"sh gateway run", no},
		"./missing x":               {"./missing x", no},
		"gateway run":               {"berth gateway run", ""},
		"berth gateway run":         {"berth gateway run", ""},
		"-p coder gateway run":      {"berth -p coder gateway run", "coder"},
		"gateway run --profile=one": {"berth gateway run --profile=one", "one"},
		"gateway run --help":        {"berth gateway run --help", no},
		"gateway status":            {"berth gateway status", no},
	} {
		command := buildCommandLine(strings.Fields(args), lookPath)
		profile, asService := gatewayRun(command)
		if !asService {
			profile = no
		}
		if got := [2]string{strings.Join(command, " "), profile}; got != expected {
			t.Errorf("%q is %q, expected %q", args, got, expected)
		}
	}
}

func TestDashboardAddress(t *testing.T) {
	t.Setenv("BERTH_DASHBOARD_HOST", "")
	t.Setenv("HERMES_DASHBOARD_PORT", "9200")
	if got := dashboardArgs(); !slices.Equal(got, []string{"--profile", "default", "dashboard", "--host", "0.0.0.0", "--port", "9200"}) {
		t.Errorf("%q", got)
	}
}
