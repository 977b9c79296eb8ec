package e2b

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// filesPath is the only route that accepts a signature instead of a token.
const filesPath = "/files"

func isSignedRequest(r *http.Request) bool {
	return r.URL.Path == filesPath && (r.Method == http.MethodGet || r.Method == http.MethodPost) && r.URL.Query().Has("signature")
}

// isSignedWith reports whether the URL of r was signed with token, for its path, method, user and expiration.
func isSignedWith(r *http.Request, token string) bool {
	query := r.URL.Query()
	operation := "write"
	if r.Method == http.MethodGet {
		operation = "read"
	}
	fields := []string{query.Get("path"), operation, query.Get("username"), token}
	if query.Has("signature_expiration") {
		fields = append(fields, query.Get("signature_expiration"))
	}
	digest := sha256.Sum256([]byte(strings.Join(fields, ":")))
	return isSameSecret(query.Get("signature"), "v1_"+base64.RawStdEncoding.EncodeToString(digest[:]))
}

// checkSignatureExpiration rejects a signed URL whose expiration is malformed or has passed.
func checkSignatureExpiration(r *http.Request) error {
	query := r.URL.Query()
	if !query.Has("signature_expiration") {
		return nil
	}
	expiration, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
	if err != nil || expiration < time.Now().Unix() {
		return newError(http.StatusUnauthorized, "signature is already expired")
	}
	return nil
}
