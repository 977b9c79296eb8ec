package daytona

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/berth/berth/internal/backend/cloud"
	"github.com/berth/berth/internal/backoff"
)

var errTimeout = errors.New("timed out")

// pollUntil calls check until it reports true or fails. After timeout it returns errTimeout.
func pollUntil(ctx context.Context, timeout time.Duration, check func() (bool, error)) error {
	polling := backoff.Policy{Initial: 20 * time.Millisecond, Max: time.Second, Factor: 1.5, Timeout: timeout}
	for range polling.Attempts(ctx) {
		if isDone, err := check(); isDone || err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errTimeout
}

// transition moves one sandbox to another state.
type transition struct {
	api     platform
	machine cloud.Machine
	// accepted holds the requests that Daytona has accepted. It still reports the old state for a while.
	accepted map[string]bool
	// firstConflict is when a request first met another change, and firstFailure when the state was first error.
	firstConflict, firstFailure time.Time
	// isRecovering means that the state has left error since firstFailure.
	isRecovering bool
}

func (s service) newTransition(m cloud.Machine) (*transition, error) {
	api, err := s.selectPlatform(m)
	return &transition{api: api, machine: m, accepted: map[string]bool{}}, err
}

// run polls the sandbox until step fails or reports true.
func (t *transition) run(ctx context.Context, step func(sandbox) (bool, error)) error {
	var state string
	err := pollUntil(ctx, stateTimeout, func() (bool, error) {
		sb, err := getOwnSandbox(ctx, t.api, t.machine)
		if err != nil {
			return false, err
		}
		state = sb.State
		t.isRecovering = t.isRecovering || !t.firstFailure.IsZero() && state != failed
		return step(sb)
	})
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("daytona's sandbox %s is still %s after %v", t.machine.Name, state, stateTimeout)
	}
	return err
}

// requestOnce calls send unless the request of that name was accepted. A conflict is tried again at the next poll.
func (t *transition) requestOnce(name string, send func() error) error {
	if t.accepted[name] {
		return nil
	}
	err := send()
	t.accepted[name] = err == nil
	if !isAPIStatus(err, http.StatusConflict) {
		return err
	}
	t.firstConflict = cmp.Or(t.firstConflict, time.Now())
	if time.Since(t.firstConflict) > retryTimeout {
		return err
	}
	return nil
}

func (t *transition) postAction(ctx context.Context, sb sandbox, action string) error {
	return t.requestOnce(action, func() error { return t.api.call(ctx, http.MethodPost, t.api.getPath(sb)+action, nil, nil) })
}

// recoverOrFail posts action once for an error that Daytona marks as recoverable, and returns any other error of the sandbox.
func (t *transition) recoverOrFail(ctx context.Context, sb sandbox, action string) error {
	if sb.State != failed || !sb.Recoverable {
		return sb.newFailureError()
	}
	t.firstFailure = cmp.Or(t.firstFailure, time.Now())
	if t.isRecovering || time.Since(t.firstFailure) > retryTimeout {
		return fmt.Errorf("%w; its recovery failed", sb.newFailureError())
	}
	if err := t.postAction(ctx, sb, action); err != nil {
		return fmt.Errorf("%w; its recovery failed: %w", sb.newFailureError(), err)
	}
	return nil
}
