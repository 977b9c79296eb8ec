package dashboard

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/internal/api"
	"github.com/berth/berth/internal/config"
)

const sessionLifetime = 12 * time.Hour

// authenticator decides who may enter. Sessions are bearer tokens that the page keeps,
// and not cookies: a browser sends a cookie to every port of its host, where a
// sandbox's own server may be listening.
type authenticator struct {
	log      *slog.Logger
	loopback bool
	// publicURL is the address that people use, if that is not the one bound.
	publicURL *url.URL
	// allowsAnonymous admits anyone.
	allowsAnonymous bool
	password        *password
	oidc            *oidcLogin
	// key signs sessions.
	key        []byte
	revokedDir string
	// announceToken is told of each token that replaces a revoked one.
	announceToken func(token string)

	mu sync.Mutex
	// token is printed at the start, on loopback.
	token    string
	requests map[*activeRequest]struct{}
}

// settings reads BERTH_DASHBOARD_name, or Hermes' variable, from the environment or .env.
type settings func(name string) string

// newVariableError returns a fault in one of the dashboard's variables.
func newVariableError(name, format string, args ...any) error {
	return config.Errorf("BERTH_DASHBOARD_"+name, format, args...)
}

func newAuthenticator(c *config.Config, loopback bool, log *slog.Logger) (g *authenticator, err error) {
	get := settings(func(name string) string {
		berthValue, _ := c.Lookup("BERTH_DASHBOARD_" + name)
		hermesValue, _ := c.Lookup("HERMES_DASHBOARD_" + name)
		return strings.TrimSpace(cmp.Or(berthValue, hermesValue))
	})
	g = &authenticator{
		log: log, loopback: loopback, key: []byte(cmp.Or(get("BASIC_AUTH_SECRET"), rand.Text())),
		revokedDir: filepath.Join(c.Root, revokedDirName), announceToken: func(string) {}, requests: map[*activeRequest]struct{}{},
	}
	if len(g.key) < 16 {
		return nil, newVariableError("BASIC_AUTH_SECRET", "must be 16 characters at least")
	}
	if public := get("PUBLIC_URL"); public != "" {
		if g.publicURL, err = url.Parse(public); err != nil || g.publicURL.Host == "" || !strings.HasPrefix(g.publicURL.Scheme, "http") ||
			strings.Trim(g.publicURL.Path, "/") != "" {
			return nil, newVariableError("PUBLIC_URL", "%s must be a URL with no path, such as https://berth.example.com", config.QuoteURL(public))
		}
	}
	if g.password, err = newPassword(get); err != nil {
		return nil, err
	}
	if g.oidc, err = newOIDC(get); err != nil {
		return nil, err
	}
	// A session ends when a setting that admitted it changes.
	g.key = fmt.Appendf(g.key, "%q", []string{
		get("BASIC_AUTH_USERNAME"), get("BASIC_AUTH_PASSWORD"), get("BASIC_AUTH_PASSWORD_HASH"), get("OIDC_ISSUER"), get("OIDC_ALLOW"),
	})

	insecure, _ := c.Lookup("BERTH_DASHBOARD_INSECURE")
	switch {
	case loopback && g.publicURL == nil:
		g.token = rand.Text()
	case g.password != nil || g.oidc != nil:
	case insecure == "1":
		g.allowsAnonymous = true
		log.Warn("BERTH_DASHBOARD_INSECURE is set: anyone who can reach the dashboard can run commands")
	default:
		return nil, &config.Error{Err: errNoSignIn}
	}
	return g, nil
}

var errNoSignIn = fmt.Errorf("beyond loopback the dashboard needs a sign-in: "+
	"set %[1]sBASIC_AUTH_PASSWORD, or %[1]sOIDC_ISSUER, or %[1]sINSECURE=1 to admit anyone", "BERTH_DASHBOARD_")

// checkOrigin keeps out other sites, and those that have pointed a name of theirs at loopback.
func (g *authenticator) checkOrigin(next http.Handler) http.Handler {
	policy := api.OriginPolicy{
		IsLoopback: g.loopback, HostMessage: "this dashboard answers only to localhost; BERTH_DASHBOARD_PUBLIC_URL names another host",
	}
	if g.publicURL != nil {
		policy.PublicHost = g.publicURL.Host
	}
	return policy.Enforce(next)
}

// addRoutes adds the ways to sign in and out.
func (g *authenticator) addRoutes(mux *http.ServeMux) {
	methods := map[string]bool{"token": g.token != "", "password": g.password != nil, "oidc": g.oidc != nil}
	mux.HandleFunc("GET /auth", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, methods) })
	mux.HandleFunc("POST /auth/signout", g.signOut)
	if g.password != nil {
		mux.HandleFunc("POST /auth/password", g.signInByPassword)
	}
	if g.oidc != nil {
		mux.HandleFunc("GET /auth/oidc", g.beginOIDC)
		mux.HandleFunc("GET "+callbackPath, g.finishOIDC)
	}
}

func (g *authenticator) newSession(r *http.Request, userName string) string {
	g.log.Info("signed in", "who", userName, "from", r.RemoteAddr)
	return g.signToken("session", rand.Text(), sessionLifetime)
}

// signToken makes a token for one purpose. The value must hold no dot.
func (g *authenticator) signToken(purpose, value string, lifetime time.Duration) string {
	claim := value + "." + strconv.FormatInt(time.Now().Add(lifetime).Unix(), 10)
	return claim + "." + g.computeSignature(purpose, claim)
}

func (g *authenticator) verifyToken(purpose, token string) (value string, ok bool) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 || !hmac.Equal([]byte(parts[2]), []byte(g.computeSignature(purpose, parts[0]+"."+parts[1]))) {
		return "", false
	}
	expires, err := strconv.ParseInt(parts[1], 10, 64)
	return parts[0], err == nil && time.Now().Unix() < expires
}

func (g *authenticator) computeSignature(purpose, claim string) string {
	mac := hmac.New(sha256.New, g.key)
	mac.Write([]byte(purpose + "\x00" + claim))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
