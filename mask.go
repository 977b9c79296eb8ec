package berth

import (
	"context"
	"strings"

	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/secret"
)

// Mask hides the values of forwarded variables in text, as Command.Mask does in
// output. It is for whatever else a model is shown, such as a path or an error.
func (s *Sandbox) Mask(text string) string { return s.client.Mask(text) }

// CheckMasks returns ErrMasked if text holds the mask of a forwarded variable. It is
// for what a model sends that no call checks, such as a job's input.
func (s *Sandbox) CheckMasks(ctx context.Context, text string) error {
	if !strings.Contains(text, secret.MaskPrefix) {
		return nil
	}
	return s.client.WithSession(ctx, func(session *sandbox.GuestSession) error { return secret.RejectMasks(text, session.Env) })
}
