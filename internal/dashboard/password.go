package dashboard

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/scrypt"
)

const (
	minPassword       = 8
	attemptsPerMinute = 10
)

// password is the one account that may sign in with one.
type password struct {
	user string
	// derive turns a password into what is compared with expected.
	derive   func(password string) ([]byte, error)
	expected []byte

	mu          sync.Mutex
	windowStart time.Time
	attempts    map[string]int // by address, in that minute
}

// newPassword returns nil if none is set.
func newPassword(get settings) (*password, error) {
	p := &password{user: cmp.Or(get("BASIC_AUTH_USERNAME"), "admin")}
	switch plain, hash := get("BASIC_AUTH_PASSWORD"), get("BASIC_AUTH_PASSWORD_HASH"); {
	case hash != "" && plain == "":
		var n, r, parallel int
		var salt, sum string
		_, err := fmt.Sscanf(strings.ReplaceAll(hash, "$", " "), "scrypt %d %d %d %s %s", &n, &r, &parallel, &salt, &sum)
		rawSalt, saltErr := base64.StdEncoding.DecodeString(salt)
		expected, sumErr := base64.StdEncoding.DecodeString(sum)
		p.expected = expected
		p.derive = func(text string) ([]byte, error) {
			return scrypt.Key([]byte(text), rawSalt, n, r, parallel, len(expected))
		}
		if err = cmp.Or(err, saltErr, sumErr); err == nil && len(expected) >= 16 {
			if _, err = p.derive(""); err == nil {
				return p, nil
			}
		}
		return nil, newVariableError("BASIC_AUTH_PASSWORD_HASH", "must be scrypt$N$R$P$SALT$HASH, the last two in base64")
	case plain == "":
		return nil, nil
	case len(plain) < minPassword:
		return nil, newVariableError("BASIC_AUTH_PASSWORD", "must be %d characters at least", minPassword)
	default:
		p.derive = func(text string) ([]byte, error) {
			sum := sha256.Sum256([]byte(text))
			return sum[:], nil
		}
		p.expected, _ = p.derive(plain)
		return p, nil
	}
}

// allowAttempt counts an attempt from an address. A whole IPv6 network counts as one.
func (p *password) allowAttempt(remote string) bool {
	host, _, _ := net.SplitHostPort(remote)
	if ip := net.ParseIP(host); ip.To4() == nil {
		host = ip.Mask(net.CIDRMask(64, 128)).String()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.windowStart) > time.Minute {
		p.windowStart = time.Now()
		p.attempts = map[string]int{}
	}
	p.attempts[host]++
	return p.attempts[host] <= attemptsPerMinute
}

func (g *authenticator) signInByPassword(w http.ResponseWriter, r *http.Request) {
	if !g.password.allowAttempt(r.RemoteAddr) {
		w.Header().Set("Retry-After", "60")
		writeError(w, http.StatusTooManyRequests, "too_many", "too many attempts; try again in a minute")
		return
	}
	var provided struct{ Username, Password string }
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4096)).Decode(&provided)
	got, deriveErr := g.password.derive(provided.Password)
	if cmp.Or(err, deriveErr) != nil || !hmac.Equal(got, g.password.expected) || provided.Username != g.password.user {
		g.log.Warn("a sign-in was refused", "from", r.RemoteAddr)
		writeError(w, http.StatusUnauthorized, "unauthorized", "that name and password do not match")
		return
	}
	writeJSON(w, http.StatusOK, map[string]string{"token": g.newSession(r, provided.Username)})
}
