package preview

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

// revocationInterval is how often a request in progress, such as a WebSocket, checks that its link is still valid.
const revocationInterval = time.Second

// Router serves the requests whose Host names a preview. No such request reaches Next, so a preview's origin has no other route.
type Router struct {
	// Root is the state root.
	Root string
	// FindManager returns nil for a profile that the server does not serve.
	FindManager func(profile string) *manager.Manager
	// Next gets every other request.
	Next http.Handler
}

// target is the first label of a preview's host name.
type target struct {
	port int
	id   string
}

func parseHost(host string) (_ target, isPreview bool) {
	label, _, hasDomain := strings.Cut(host, ".")
	portText, id, _ := strings.Cut(strings.ToLower(label), "-")
	if !hasDomain || len(id) != idLength || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz234567") != "" {
		return target{}, false
	}
	port, err := strconv.Atoi(portText)
	return target{port, id}, err == nil
}

func (h Router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	requested, isPreview := parseHost(r.Host)
	if !isPreview {
		h.Next.ServeHTTP(w, r)
		return
	}
	r = r.Clone(r.Context())
	linkToken := takeLinkToken(r)
	for _, token := range slices.Concat([]string{linkToken, takeHeaderToken(r)}, takeCookieTokens(r)) {
		path := getGrantPath(h.Root, requested.id, token)
		stored, err := loadGrant(path)
		if err != nil || stored.Port != requested.port {
			continue
		}
		if token == linkToken && exchangeToken(w, r, token, stored.Expires) {
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		go cancelWhenRevoked(ctx, cancel, path)
		defer cancel() //nolint:gocritic // this is the last iteration
		h.serveGrant(w, r.WithContext(ctx), requested.id, stored)
		return
	}
	http.Error(w, "this preview needs a valid link, which `berth preview PORT` prints", http.StatusUnauthorized)
}

func (h Router) serveGrant(w http.ResponseWriter, r *http.Request, id string, stored grant) {
	const goneMessage = "this server has no sandbox for this preview"
	profileManager := h.FindManager(stored.Profile)
	if profileManager == nil {
		http.Error(w, goneMessage, http.StatusNotFound)
		return
	}
	client, release, err := profileManager.AcquireSandbox(manager.Address{Task: string(stored.Task), Mount: string(stored.Mount)})
	var currentID string
	if err == nil {
		defer release()
		currentID, err = readID(client)
	}
	switch {
	case err != nil && !errors.Is(err, berth.ErrNoSandbox):
		http.Error(w, "cannot open the sandbox; `berth inspect` shows why", http.StatusBadGateway)
	case currentID != id:
		http.Error(w, goneMessage, http.StatusNotFound)
	default:
		ProxyPort(w, r, client, stored.Port)
	}
}

func cancelWhenRevoked(ctx context.Context, cancel context.CancelFunc, grantPath string) {
	defer cancel()
	for tick := time.Tick(revocationInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if _, err := loadGrant(grantPath); err != nil {
			return
		}
	}
}

// takeLinkToken removes the token from the query, and leaves the other parameters exactly as they are.
func takeLinkToken(r *http.Request) (token string) {
	pairs := slices.DeleteFunc(strings.Split(r.URL.RawQuery, "&"), func(pair string) bool {
		value, isToken := strings.CutPrefix(pair, tokenName+"=")
		if isToken {
			token = value
		}
		return isToken
	})
	r.URL.RawQuery = strings.Join(pairs, "&")
	if strings.Contains(r.Referer(), tokenName+"=") {
		r.Header.Del("Referer")
	}
	return token
}

func takeHeaderToken(r *http.Request) string {
	defer r.Header.Del(TokenHeader)
	return r.Header.Get(TokenHeader)
}

// takeCookieTokens removes the token's cookies. It returns none for a request from another origin, such as
// another preview, to which SameSite does not apply if both are below one registered domain.
func takeCookieTokens(r *http.Request) (tokens []string) {
	const maxTokenCount = 4
	var otherCookies []string
	for cookie := range strings.SplitSeq(strings.Join(r.Header.Values("Cookie"), ";"), ";") {
		cookie = strings.TrimSpace(cookie)
		if token, isToken := strings.CutPrefix(cookie, tokenName+"="); isToken {
			tokens = append(tokens, token)
		} else if cookie != "" {
			otherCookies = append(otherCookies, cookie)
		}
	}
	r.Header.Del("Cookie")
	if len(otherCookies) > 0 {
		r.Header.Set("Cookie", strings.Join(otherCookies, "; "))
	}
	if !isSameOrigin(r) {
		return nil
	}
	return tokens[:min(len(tokens), maxTokenCount)]
}

func isSameOrigin(r *http.Request) bool {
	text := r.Header.Get("Origin")
	origin, err := url.Parse(text)
	return text == "" || err == nil && origin.Host == r.Host || r.Header.Get("Sec-Fetch-Site") == "same-origin"
}

// exchangeToken sets the cookie. It redirects a browser to the URL without the token, so that the sandbox's scripts cannot read that.
func exchangeToken(w http.ResponseWriter, r *http.Request, token string, expires time.Time) (isRedirected bool) {
	origin := getOrigin(r)
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // a browser may reject a Secure cookie over plain HTTP
		Name: tokenName, Value: token, Path: "/", Expires: expires,
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: origin.Scheme == "https",
	})
	if r.Method != http.MethodGet || !strings.Contains(r.Header.Get("Accept"), "text/html") {
		return false
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Location", origin.String()+r.URL.RequestURI())
	w.WriteHeader(http.StatusSeeOther)
	return true
}
