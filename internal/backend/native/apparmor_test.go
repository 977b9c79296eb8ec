package native

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestPackagedAppArmorProfileMatchesDoctors(t *testing.T) {
	if os.Getenv("BERTH_TEST_BIN") != "" {
		t.Skip("a copied test binary has no source tree")
	}
	text, err := os.ReadFile("../../../deploy/deb/apparmor-profile")
	if err != nil {
		t.Fatal(err)
	}
	_, rules, _ := strings.Cut(string(text), "\n\n") // after the comment
	if got, expected := strings.Join(strings.Fields(rules), " "), formatAppArmorProfile(packagedExecutable); got != expected {
		t.Errorf("the packaged profile is %q, expected %q", got, expected)
	}
}

func TestAppArmorCommandWritesAndLoadsTheProfile(t *testing.T) {
	const executable = `/home/o'neil/my tools/[*]; "x"/berth`
	// The function replaces sudo, and prints what it would have run and read.
	script := `sudo() { echo "$*"; [ "$1" != tee ] || cat; }; ` + formatAppArmorCommand(executable)
	output, err := exec.Command("sh", "-c", script).Output()
	name := formatAppArmorName(executable)
	const escaped = `/home/o\x27neil/my\x20tools/\x5b\x2a\x5d\x3b\x20\x22x\x22/berth`
	expected := "tee /etc/apparmor.d/" + name + "\n" +
		`abi <abi/4.0>, profile ` + name + ` "` + escaped + `" flags=(unconfined) { userns, }` + "\n" +
		"apparmor_parser --replace /etc/apparmor.d/" + name + "\n"
	if err != nil || string(output) != expected {
		t.Errorf("got %q, %v; expected %q", output, err, expected)
	}
	if name == formatAppArmorName("/opt/berth") {
		t.Error("two executables have one profile name")
	}
}
