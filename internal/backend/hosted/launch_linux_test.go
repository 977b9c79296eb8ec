package hosted

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestStartWaitsForABusyBinary(t *testing.T) {
	path := filepath.Join(t.TempDir(), "program")
	writer, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o755)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := writer.WriteString("#!/bin/sh\n"); err != nil {
		t.Fatal(err)
	}
	tries := 0
	cmd, err := startWithRetry(func() *exec.Cmd {
		if tries++; tries == 3 {
			_ = writer.Close()
		}
		return exec.Command(path)
	})
	if err != nil || cmd.Wait() != nil || tries != 3 {
		t.Errorf("error %v after %d tries", err, tries)
	}
}
