package e2b_test

import (
	"os"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }
