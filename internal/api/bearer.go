package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// MinKeyLength is the length of the shortest key that is accepted.
const MinKeyLength = 8

// RequireBearerKey passes next only the requests that have the current key.
func RequireBearerKey(key func() string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		current := key()
		// Comparing digests takes the same time whatever the lengths.
		provided := sha256.Sum256([]byte(strings.TrimSpace(token)))
		expected := sha256.Sum256([]byte(current))
		if subtle.ConstantTimeCompare(provided[:], expected[:]) == 1 && strings.EqualFold(scheme, "Bearer") && len(current) >= MinKeyLength {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Bearer realm="berth"`)
		w.Header().Set("Connection", "close") // so that an unauthenticated client holds no connection, and its body is not read
		const message = "send the header `Authorization: Bearer KEY`, with the BERTH_API_KEY of `berth serve` or the profile's API_SERVER_KEY"
		writeError(w, newFailure(http.StatusUnauthorized, "unauthorized", message))
	})
}
