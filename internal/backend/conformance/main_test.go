package conformance

import (
	"os"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func isConfined(target testbed.Target) bool { return target.Confined }
func hasBash(target testbed.Target) bool    { return target.Bash }
