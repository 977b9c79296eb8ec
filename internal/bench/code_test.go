package bench

import (
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func BenchmarkCodeContext(b *testing.B) {
	testbed.NeedPrograms(b, "python3", "node")
	sandbox := testbed.On(b, "native").Open("")
	for _, language := range []string{"python", "node"} {
		evaluate := workload{name: "library, 1 + 1 in a " + language + " context", run: func() {
			result, err := sandbox.RunCode(b.Context(), berth.Code{Language: language, Text: "1 + 1"})
			if err != nil || result.Text() != "2" {
				b.Fatalf("got %+v and error %v", result, err)
			}
		}}
		evaluate.run()
		compareWorkloads(0.7, 20, 25, evaluate, newBashWorkload(b, "echo hi", "hi\n"))
	}
}
