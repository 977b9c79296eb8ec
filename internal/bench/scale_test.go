package bench

import (
	"strconv"
	"sync"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func BenchmarkConcurrentCallers(b *testing.B) {
	const callers, calls = 64, 50
	s := testbed.On(b, "native").Open("")
	runConcurrently := func(run func(caller int)) func() {
		return func() {
			var wg sync.WaitGroup
			for caller := range callers {
				wg.Go(func() {
					for range calls {
						run(caller)
					}
				})
			}
			wg.Wait()
		}
	}
	echo := func(shell func(int) string) func() {
		return runConcurrently(func(caller int) {
			if res, err := s.Exec(b.Context(), berth.Command{Text: "echo hi", Shell: shell(caller)}); err != nil || res.Stdout.Text != "hi\n" {
				b.Errorf("got %+v, %v", res, err)
			}
		})
	}
	once := newBashWorkload(b, "echo hi", "hi\n")
	baseline := workload{name: "spawn", run: runConcurrently(func(int) { once.run() })}
	compareWorkloads(0, 3, 1, workload{name: "library, 64 callers x 50, a shell each", run: echo(strconv.Itoa)}, baseline)
	compareWorkloads(0, 3, 1, workload{name: "library, 64 callers x 50, one shell", run: echo(func(int) string { return "" })}, baseline)
}
