package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// Each call is the first of its shell, so that it has a login to be cut short in. It returns what it printed.
var firstCalls = map[string]func(ctx context.Context, s *berth.Sandbox, shell string) (string, error){
	"exec": func(ctx context.Context, s *berth.Sandbox, shell string) (string, error) {
		res, err := s.Exec(ctx, berth.Command{Shell: shell, Text: "A=hi; printf $A"})
		return res.Stdout.Text, err
	},
	"job": func(ctx context.Context, s *berth.Sandbox, shell string) (string, error) {
		job, err := s.StartJob(ctx, berth.JobSpec{Shell: shell, Key: shell, Text: "printf hi"})
		if err == nil {
			_, err = s.WaitJob(ctx, job.ID)
		}
		if err != nil {
			return "", err
		}
		log, err := s.JobLog(ctx, job.ID, 0, 0)
		return log.Text, err
	},
	"terminal": func(ctx context.Context, s *berth.Sandbox, shell string) (string, error) {
		terminal, err := s.OpenTerminal(ctx, berth.TerminalOptions{Shell: shell, Text: "printf hi"})
		if err != nil {
			return "", err
		}
		defer func() { _ = terminal.Close() }()
		shown, _ := io.ReadAll(terminal)
		_, err = terminal.Wait()
		return string(shown), err
	},
}

func TestACallCutShortAtAnyMomentCanBeMadeAgain(t *testing.T) {
	// The guest is the same everywhere, so one target of each kind of shell will do.
	testbed.EachIf(t, func(target testbed.Target) bool { return target.Name == "native" || !target.Bash }, func(t *testing.T, fixture *testbed.Fixture) {
		sandbox := fixture.Open("")
		for name, call := range firstCalls {
			whole := func(shell string) time.Duration {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				startTime := time.Now()
				if got, err := call(ctx, sandbox, shell); got != "hi" || err != nil {
					t.Fatalf("%s: got %q, %v", shell, got, err)
				}
				return time.Since(startTime)
			}
			random, span := rand.New(rand.NewPCG(5, 6)), whole(name)
			for i := range 8 {
				shell := fmt.Sprint(name, i)
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.Int64N(int64(span))))
				if _, err := call(ctx, sandbox, shell); err != nil && !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("%s: %v", shell, err)
				}
				cancel()
				whole(shell)
			}
		}

		// A time limit that passes just as its command ends leaves the shell fit for the next.
		for limit := 5 * time.Microsecond; limit < time.Millisecond; limit += limit / 8 {
			testbed.Must(t, getError(sandbox.Exec(t.Context(), berth.Command{Text: "true", Timeout: limit})))
			res, err := sandbox.Exec(t.Context(), berth.Command{Text: "printf hi", Timeout: time.Minute})
			if err != nil || res.Stdout.Text != "hi" {
				t.Fatalf("after a limit of %v: %+v, %v", limit, res, err)
			}
		}
	})
}
