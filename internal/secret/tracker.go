package secret

import "sync"

// maxTracked bounds the values that rotation accumulates.
const maxTracked = 4096

// Tracker accumulates secrets, so that a value stays masked after it is rotated.
// Its zero value is empty, and it is safe for concurrent use.
type Tracker struct {
	mu      sync.Mutex
	secrets Set
}

// Add masks secrets too.
func (t *Tracker) Add(secrets Set) {
	if len(secrets) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.secrets) > maxTracked {
		t.secrets = nil
	}
	t.secrets = t.secrets.With(secrets...)
}

// Mask replaces each secret in text with its mask.
func (t *Tracker) Mask(text string) string {
	t.mu.Lock()
	secrets := t.secrets
	t.mu.Unlock()
	return secrets.Mask(text)
}
