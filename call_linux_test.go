package berth_test

import (
	"context"
	"errors"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// cancellingWriter discards its input, and ends a context at the first write.
type cancellingWriter struct{ cancel context.CancelFunc }

func (w cancellingWriter) Write(data []byte) (int, error) {
	w.cancel()
	return len(data), nil
}

func TestAFileCallThatItsContextEndsReturnsTheContextsError(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	sandbox, err := berth.Open(t.Context(), berth.Options{Home: fixture.Home, Dir: fixture.Dir})
	testbed.Must(t, err)
	defer func() { _ = sandbox.Close() }()
	_, err = sandbox.Run(t.Context(), "truncate -s 1T sparse")
	testbed.Must(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err = sandbox.Files(berth.FileOptions{}).Read(ctx, "sparse", cancellingWriter{cancel}, berth.ByteRange{})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %#v, expected context.Canceled", err)
	}
}
