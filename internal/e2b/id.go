package e2b

import (
	"crypto/rand"
	"strings"
)

// idLength is that of E2B's sandbox and template IDs.
const idLength = 20

// newID returns 100 random bits. A sandbox's ID is all that protects its public ports.
func newID() string { return strings.ToLower(rand.Text()[:idLength]) }

func isID(text string) bool {
	return len(text) == idLength && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789") == ""
}
