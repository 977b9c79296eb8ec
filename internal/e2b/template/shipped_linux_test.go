package template_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/e2b/template"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// Busybox stands in for the image that the Dockerfile of `base` starts from, so the build fails for lack of apt.
func TestTheFirstUseOfBaseOutlastsItsRequest(t *testing.T) {
	dockerfile, err := os.ReadFile("shipped/base.Dockerfile")
	testbed.Must(t, err)
	_, afterFrom, _ := strings.Cut(string(dockerfile), "\nFROM ")
	fixture := testbed.NewFixture(t)
	fixture.AddImage(testbed.Busybox)
	fixture.OK("image", "tag", testbed.Busybox, strings.Fields(afterFrom)[0])
	sandboxManager := manager.New(config.Home{Root: fixture.Home, Profile: config.DefaultProfile})
	defer sandboxManager.Close()
	logPath := fixture.Write("log", "")
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_APPEND, 0)
	testbed.Must(t, err)
	defer func() { _ = log.Close() }()
	catalog := template.NewCatalog(sandboxManager, log)
	defer catalog.Close()

	cancelledCtx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = catalog.Resolve(cancelledCtx, "base")
	testbed.Equal(t, errors.Is(err, template.ErrPreparing), true)
	testbed.WaitUntil(t, "the build's failure in the log", func() bool {
		text, _ := os.ReadFile(logPath)
		return strings.Contains(string(text), "apt-get: not found")
	})

	_, err = catalog.Resolve(t.Context(), "code-interpreter-v1")
	if err == nil || errors.Is(err, berth.ErrNotFound) {
		t.Fatalf("got the error %v, expected that of the build", err)
	}
	testbed.Contains(t, err.Error(), "prepare the E2B template base", "apt-get")
}
