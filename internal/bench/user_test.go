package bench

import (
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func BenchmarkWarmAsAnotherUser(b *testing.B) {
	sandbox := testbed.On(b, "docker").Open("")
	compareWorkloads(0, 20, 50, workload{name: "library, warm echo hi as another user", run: func() {
		if result, err := sandbox.Exec(b.Context(), berth.Command{Text: "echo hi", User: "nobody"}); err != nil || result.Stdout.Text != "hi\n" {
			b.Fatalf("got %+v, %v", result, err)
		}
	}}, newBashWorkload(b, "echo hi", "hi\n"))
}
