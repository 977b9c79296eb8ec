package dashboard

import (
	"bufio"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/scrypt"

	"github.com/berth/berth/internal/api"
	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) {
	code := testbed.Main(m)
	stopChromium()
	os.Exit(code)
}

// serveDashboard runs `berth dashboard`, and returns its address on loopback and the token that it printed.
func serveDashboard(t *testing.T, fixture *testbed.Fixture, host string, env ...string) (base, token string) {
	base, readToken := startDashboard(t, fixture, host, env...)
	return base, readToken()
}

// startDashboard is serveDashboard. Each call of readToken returns the token of the next URL that the dashboard prints.
func startDashboard(t *testing.T, fixture *testbed.Fixture, host string, env ...string) (base string, readToken func() string) {
	cmd := fixture.Command("dashboard", "--host", host, "--port", "0")
	cmd.Env = append(cmd.Env, env...)
	out, err := cmd.StdoutPipe()
	testbed.Must(t, errors.Join(err, cmd.Start()))
	t.Cleanup(func() { testbed.Must(t, errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait())) })
	lines := bufio.NewReader(out)
	readURL := func() *url.URL {
		line, _ := lines.ReadString('\n')
		printed, err := url.Parse(strings.TrimSpace(line))
		testbed.Must(t, err)
		return printed
	}
	unread := readURL()
	return "http://127.0.0.1:" + unread.Port(), func() string {
		if unread == nil {
			unread = readURL()
		}
		token := unread.Query().Get("token")
		unread = nil
		return token
	}
}

// sendRequest takes headers as alternating names and values.
func sendRequest(t *testing.T, method, target, body string, headers ...string) (int, string) {
	t.Helper()
	req, err := http.NewRequest(method, target, strings.NewReader(body))
	testbed.Must(t, err)
	for pair := range slices.Chunk(headers, 2) {
		if req.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			req.Host = pair[1]
		}
	}
	res, err := http.DefaultClient.Do(req)
	testbed.Must(t, err)
	defer func() { _ = res.Body.Close() }()
	text, _ := io.ReadAll(res.Body)
	return res.StatusCode, string(text)
}

func statusWith(t *testing.T, base, token string, headers ...string) int {
	t.Helper()
	status, _ := sendRequest(t, "GET", base+api.Prefix+"/sandboxes", "", append(headers, "Authorization", "Bearer "+token)...)
	return status
}

func TestEveryRouteNeedsCredentials(t *testing.T) {
	t.Parallel()
	base, token := serveDashboard(t, testbed.NewFixture(t), "127.0.0.1")
	var described struct{ Paths map[string]map[string]any }
	_, text := sendRequest(t, "GET", base+api.Prefix+"/openapi.json?token="+token, "")
	testbed.Must(t, json.Unmarshal([]byte(text), &described))
	var patterns []string
	for path, methods := range described.Paths {
		for method := range methods {
			if strings.HasPrefix(path, api.Prefix) {
				patterns = append(patterns, strings.ToUpper(method)+" "+path)
			}
		}
	}
	if len(patterns) < 40 {
		t.Fatalf("only %d routes were found", len(patterns))
	}
	for _, pattern := range patterns {
		method, path, _ := strings.Cut(strings.NewReplacer("{", "", "}", "").Replace(pattern), " ")
		for _, credential := range []string{"", "Bearer ", "Bearer " + token[1:], "Bearer a.99999999999.b"} {
			if status, _ := sendRequest(t, method, base+path, "{}", "Authorization", credential); status != http.StatusUnauthorized {
				t.Errorf("%s with %q: status %d", pattern, credential, status)
			}
		}
	}
	if _, page := sendRequest(t, "GET", base, ""); strings.Contains(page, token) || !strings.Contains(page, "app.js") {
		t.Errorf("the page is %q", page)
	}

	testbed.Equal(t, statusWith(t, base, token, "Origin", base), http.StatusOK)
	for _, header := range [][]string{{"Host", "rebound.example"}, {"Origin", "http://other.example"}, {"Origin", "http://127.0.0.1:1"}, {"Origin", "null"}} {
		testbed.Equal(t, statusWith(t, base, token, header...), http.StatusForbidden)
	}
}

func TestBeyondLoopback(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	for variable, expected := range map[string]string{
		"HERMES_DASHBOARD_INSECURE=1":                     "BERTH_DASHBOARD_BASIC_AUTH_PASSWORD",
		"BERTH_DASHBOARD_INSECURE=0":                      "BERTH_DASHBOARD_OIDC_ISSUER",
		"BERTH_DASHBOARD_BASIC_AUTH_PASSWORD=short":       "8 characters",
		"BERTH_DASHBOARD_BASIC_AUTH_PASSWORD_HASH=scrypt": "PASSWORD_HASH",
		"BERTH_DASHBOARD_OIDC_ISSUER=http://127.0.0.1:1":  "BERTH_DASHBOARD_OIDC_ALLOW",
	} {
		cmd := fixture.Command("dashboard", "--host", "0.0.0.0", "--port", "0")
		cmd.Env = append(cmd.Env, variable, "BERTH_DASHBOARD_OIDC_CLIENT_ID=berth")
		out := testbed.Run(t, cmd)
		testbed.Equal(t, out.Code, 125)
		testbed.Contains(t, out.Stderr, expected)
	}
	base, _ := serveDashboard(t, fixture, "0.0.0.0", "BERTH_DASHBOARD_INSECURE=1")
	testbed.Equal(t, statusWith(t, base, ""), http.StatusOK)
}

func TestPassword(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	sum, err := scrypt.Key([]byte("open sesame"), []byte("salt"), 16, 8, 1, 32)
	testbed.Must(t, err)
	const secret = "BERTH_DASHBOARD_BASIC_AUTH_SECRET=0123456789abcdef"
	hash := "HERMES_DASHBOARD_BASIC_AUTH_PASSWORD_HASH=scrypt$16$8$1$c2FsdA==$" + base64.StdEncoding.EncodeToString(sum)
	base, _ := serveDashboard(t, fixture, "0.0.0.0", hash, secret)
	signIn := func(user, password string) (int, string) {
		status, text := sendRequest(t, "POST", base+"/auth/password", fmt.Sprintf(`{"username": %q, "password": %q}`, user, password))
		var session struct{ Token string }
		_ = json.Unmarshal([]byte(text), &session)
		return status, session.Token
	}
	_, session := signIn("admin", "open sesame")
	testbed.Equal(t, statusWith(t, base, session), http.StatusOK)
	testbed.Equal(t, statusWith(t, base, ""), http.StatusUnauthorized)
	for range attemptsPerMinute - 1 {
		status, _ := signIn("other", "open sesame")
		testbed.Equal(t, status, http.StatusUnauthorized)
	}
	status, _ := signIn("admin", "open sesame")
	testbed.Equal(t, status, http.StatusTooManyRequests)

	restarted, _ := serveDashboard(t, fixture, "0.0.0.0", hash, secret)
	testbed.Equal(t, statusWith(t, restarted, session), http.StatusOK)
	changed, _ := serveDashboard(t, fixture, "0.0.0.0", "BERTH_DASHBOARD_BASIC_AUTH_PASSWORD=another one", secret)
	testbed.Equal(t, statusWith(t, changed, session), http.StatusUnauthorized)
}

func TestSessionsExpireAndKeepTheirPurpose(t *testing.T) {
	g := &authenticator{key: []byte("key")}
	for token, expected := range map[string]bool{
		g.signToken("session", "a", time.Hour): true, g.signToken("session", "a", -time.Second): false,
		g.signToken("attempt", "a", time.Hour): false,
	} {
		_, ok := g.verifyToken("session", token)
		testbed.Equal(t, ok, expected)
	}
}

// startOIDCProvider is an OpenID provider on loopback. It signs in whoever the claims describe.
// The claim "userinfo" is the body of its UserInfo endpoint, which otherwise fails.
func startOIDCProvider(t *testing.T, claims *map[string]any) string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testbed.Must(t, err)
	encode := base64.RawURLEncoding.EncodeToString
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string]string{
			"issuer": server.URL, "authorization_endpoint": server.URL + "/authorize", "token_endpoint": server.URL + "/token",
			"jwks_uri": server.URL + "/keys", "userinfo_endpoint": server.URL + "/userinfo",
		})
	})
	mux.HandleFunc("/userinfo", func(w http.ResponseWriter, r *http.Request) {
		if body, found := (*claims)["userinfo"]; found && r.Header.Get("Authorization") == "Bearer a" {
			writeJSON(w, http.StatusOK, body)
			return
		}
		w.WriteHeader(http.StatusUnauthorized)
	})
	mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string]any{"keys": []any{map[string]string{"kty": "RSA", "n": encode(key.N.Bytes()), "e": "AQAB"}}})
	})
	mux.HandleFunc("/authorize", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+url.Values{"state": {r.FormValue("state")}, "code": {r.URL.RawQuery}}.Encode(), http.StatusFound)
	})
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		authRequest, _ := url.ParseQuery(r.FormValue("code"))
		if challenge := sha256.Sum256([]byte(r.FormValue("code_verifier"))); encode(challenge[:]) != authRequest.Get("code_challenge") {
			writeJSON(w, http.StatusBadRequest, map[string]string{"error": "invalid_grant"})
			return
		}
		all := map[string]any{
			"iss": server.URL, "aud": "berth", "sub": "someone", "exp": time.Now().Add(time.Hour).Unix(),
			"nonce": authRequest.Get("nonce"), "email_verified": true,
		}
		maps.Copy(all, *claims)
		payload, _ := json.Marshal(all)
		signed := encode([]byte(`{"alg":"RS256"}`)) + "." + encode(payload)
		digest := sha256.Sum256([]byte(signed))
		signature, _ := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
		writeJSON(w, http.StatusOK, map[string]string{"access_token": "a", "id_token": signed + "." + encode(signature)})
	})
	return server.URL
}

func TestOIDC(t *testing.T) {
	t.Parallel()
	var claims map[string]any
	base, _ := serveDashboard(t, testbed.NewFixture(t), "0.0.0.0", "BERTH_DASHBOARD_OIDC_ISSUER="+startOIDCProvider(t, &claims),
		"BERTH_DASHBOARD_OIDC_CLIENT_ID=berth", "BERTH_DASHBOARD_OIDC_ALLOW=One@example.com, @work.example sub:42")
	signIn := func(jar http.CookieJar) int {
		res, err := (&http.Client{Jar: jar}).Get(base + "/auth/oidc")
		testbed.Must(t, err)
		_ = res.Body.Close()
		fragment, _ := url.ParseQuery(res.Request.URL.Fragment)
		return statusWith(t, base, fragment.Get("token"))
	}
	withUserInfo := func(tokenEmail any, subject, email string, verified any) map[string]any {
		userInfo := map[string]any{"sub": subject, "email": email, "email_verified": verified}
		return map[string]any{"email": tokenEmail, "email_verified": nil, "userinfo": userInfo}
	}
	for _, c := range []struct {
		claims map[string]any
		admits bool
	}{
		{withUserInfo(nil, "someone", "one@example.com", true), true},
		{withUserInfo("one@example.com", "someone", "one@example.com", "true"), true},
		{withUserInfo(nil, "someone", "one@example.com", false), false},
		{withUserInfo(nil, "another", "one@example.com", true), false},
		{withUserInfo(nil, "42", "two@example.com", true), false},
		{withUserInfo("one@example.com", "someone", "two@example.com", true), false},
		{map[string]any{"userinfo": map[string]any{"sub": "someone", "email": "one@example.com"}}, false},
		{map[string]any{"email": "one@example.com", "email_verified": false}, false},
		{map[string]any{"email": "two@example.com"}, false},
		{map[string]any{"email": "a@not-work.example"}, false},
		{map[string]any{"email": "a@wor\u212a.example"}, false},
		{map[string]any{"email": "one@example.com", "nonce": "another"}, false},
		{map[string]any{"email": "one@example.com", "aud": "another"}, false},
		{map[string]any{"email": "one@example.com", "exp": 1}, false},
		{map[string]any{"email": "one@example.com", "email_verified": "false"}, false},
		{map[string]any{"email": "one@example.com", "email_verified": nil}, false},
		{map[string]any{"email": "one@example.com", "email_verified": "true"}, true},
		{map[string]any{"sub": "42"}, true},
		{map[string]any{"email": "a@work.example"}, true},
		{map[string]any{"email": "one@example.com"}, true},
	} {
		jar, _ := cookiejar.New(nil)
		if claims = c.claims; (signIn(jar) == http.StatusOK) != c.admits {
			t.Errorf("%v: admitted is not %v", c.claims, c.admits)
		}
	}
	testbed.Equal(t, signIn(nil), http.StatusUnauthorized) // a browser that did not set out
}
