package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/backend/backendtest"
	"github.com/berth/berth/internal/sandbox/store"
)

var batchTasks = []string{"try-1", "try-2", "try-3"}

// checkBatch forks batchTasks with fault injected, expects all of them or none, and returns the number of steps.
func checkBatch(t *testing.T, fault backendtest.Fault) int {
	f := newFixture(t)
	f.writeContents(workContents)
	steps, err := f.engine.RunWithFault(fault, func() error {
		_, err := f.getOperations().ForkMany(t.Context(), "try", len(batchTasks), ForkOptions{})
		return err
	})
	if err != nil && (fault.Step == 0 || !strings.HasSuffix(err.Error(), "none of the 3 forks was created")) {
		t.Errorf("after %v: %v", steps, err)
	}
	for _, task := range batchTasks {
		record, readErr := f.newClient(Options{Task: task}).Identity.ReadRecord()
		f.requireNoError(readErr)
		if (record != nil) != (err == nil) {
			t.Fatalf("after %v and the error %v, %s has the record %+v", steps, err, task, record)
		}
		if record != nil && f.engine.ReadContents(f.attach(task).Sandbox) != workContents {
			t.Errorf("after %v, %s lacks its parent's contents", steps, task)
		}
	}
	f.assertPurgeLeavesNothing(append([]string{"main"}, batchTasks...)...)
	return len(steps)
}

func TestForkManyCreatesAllOrNone(t *testing.T) {
	t.Parallel()
	for step := range checkBatch(t, backendtest.Fault{}) {
		t.Run(fmt.Sprint("failure of step ", step+1), func(t *testing.T) {
			t.Parallel()
			checkBatch(t, backendtest.Fault{Step: step + 1, AfterEffect: step%2 == 0})
		})
	}
}

func TestKilledForkManyLeavesNoForkAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	for step := range checkBatch(t, backendtest.Fault{}) {
		t.Run(fmt.Sprint("kill after step ", step+1), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.writeContents(workContents)
			forkAll := func() error {
				_, err := f.getOperations().ForkMany(t.Context(), "try", len(batchTasks), ForkOptions{})
				return err
			}
			steps, _ := f.engine.RunWithFault(backendtest.Fault{Step: step + 1, AfterEffect: true, Kill: true}, forkAll)
			for _, task := range batchTasks {
				if _, err := f.newClient(Options{Task: task}).Identity.ReadExisting(); !errors.Is(err, store.ErrNoSandbox) {
					t.Errorf("after %v, reading %s gives %v, expected no sandbox", steps, task, err)
				}
			}
			f.requireNoError(forkAll())
			for _, task := range batchTasks {
				if f.engine.ReadContents(f.attach(task).Sandbox) != workContents {
					t.Errorf("after %v and a second call, %s lacks its parent's contents", steps, task)
				}
			}
			f.assertPurgeLeavesNothing(append([]string{"main"}, batchTasks...)...)
		})
	}
}

// recordCanceller is a context that is cancelled once a fork has stored its finished record, which its batch has yet to commit.
type recordCanceller struct {
	context.Context
	identity store.Identity
	cancel   context.CancelFunc
}

func (c recordCanceller) Done() <-chan struct{} {
	var record store.Record
	data, _ := os.ReadFile(filepath.Join(c.identity.Dir(), "sandbox.json"))
	if json.Unmarshal(data, &record) == nil && record.Exists() {
		c.cancel()
	}
	return c.Context.Done()
}

func TestCancelledForkManyDeletesItsFinishedForks(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeContents(workContents)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	firstFork := f.newClient(Options{Task: batchTasks[0]}).Identity
	_, err := f.getOperations().ForkMany(recordCanceller{ctx, firstFork, cancel}, "try", len(batchTasks), ForkOptions{})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got the error %v", err)
	}
	f.assertPurgeLeavesNothing("main")
}
