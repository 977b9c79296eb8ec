package detach

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"
)

// reportProgram writes its arguments and the state of its process to its first extra file.
var reportProgram = Register("test-report", func(args []string) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	sessionID, err := unix.Getsid(0)
	if err != nil {
		return err
	}
	const format = "%q dir=%s leader=%t variable=%q"
	_, err = fmt.Fprintf(OpenExtraFile(0, "report"), format, args, dir, sessionID == os.Getpid(), os.Getenv(programVariable))
	return err
})

// parentProgram starts reportProgram as a watchdog, and cancels it if its argument is "cancel".
var parentProgram = Register("test-parent", func(args []string) error {
	cmd, err := reportProgram.NewCommand("", "a b", "$HOME")
	if err != nil {
		return err
	}
	cmd.ExtraFiles = []*os.File{OpenExtraFile(0, "report")}
	cancel, err := StartWatchdog(cmd)
	if err == nil && args[0] == "cancel" {
		cancel()
	}
	return err
})

func TestProgramRunsDetached(t *testing.T) {
	const report = `["a b" "$HOME"] dir=/ leader=true variable=""`
	for name, test := range map[string]struct {
		program  *Program
		args     []string
		expected string
	}{
		"started":                    {reportProgram, []string{"a b", "$HOME"}, report},
		"watchdog of a dead process": {parentProgram, []string{"exit"}, report},
		"canceled watchdog":          {parentProgram, []string{"cancel"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			cmd, err := test.program.NewCommand("", test.args...)
			if err != nil {
				t.Fatal(err)
			}
			if actual := readReport(t, cmd); actual != test.expected {
				t.Errorf("the report is %q, expected %q", actual, test.expected)
			}
		})
	}
}

func TestCallersDescriptorsAreNotInherited(t *testing.T) {
	descriptor, err := unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD, 20)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Close(descriptor) }()
	cmd := exec.Command("sh", "-c", fmt.Sprintf("test -e /dev/fd/%d || echo closed >&3", descriptor))
	if actual := readReport(t, cmd); actual != "closed\n" {
		t.Errorf("descriptor %d is open in the new process", descriptor)
	}
}

// readReport starts cmd, and returns once every process that inherited its extra file has ended.
func readReport(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reader.Close() }()
	cmd.ExtraFiles = []*os.File{writer}
	cmd.Stderr = writer
	err = Start(cmd)
	_ = writer.Close()
	if err != nil {
		t.Fatal(err)
	}
	report, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	return string(report)
}
