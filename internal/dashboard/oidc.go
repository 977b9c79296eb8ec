package dashboard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

const (
	callbackPath = "/auth/callback"
	// attemptCookie ties the provider's answer to the browser that set out.
	attemptCookie   = "berth_sign_in"
	attemptLifetime = 10 * time.Minute
	// providerTimeout covers all the calls to the provider in one step.
	providerTimeout = 15 * time.Second
)

type oidcLogin struct {
	issuer, clientID, secret string
	// allow holds addresses, @domains and sub:SUBJECT entries.
	allow []string
}

// newOIDC returns nil if no provider is set. It does not call the provider, which may start later.
func newOIDC(get settings) (*oidcLogin, error) {
	o := &oidcLogin{get("OIDC_ISSUER"), get("OIDC_CLIENT_ID"), get("OIDC_CLIENT_SECRET"), strings.Fields(strings.ReplaceAll(get("OIDC_ALLOW"), ",", " "))}
	invalidIndex := slices.IndexFunc(o.allow, func(entry string) bool {
		return !strings.Contains(entry, "@") && !strings.HasPrefix(entry, "sub:")
	})
	switch {
	case o.issuer == "":
		return nil, nil
	case o.clientID == "":
		return nil, newVariableError("OIDC_CLIENT_ID", "is needed with an issuer")
	case invalidIndex >= 0:
		return nil, newVariableError("OIDC_ALLOW", "%.80q must be an address, an @domain or sub:SUBJECT", o.allow[invalidIndex])
	case len(o.allow) == 0:
		return nil, newVariableError("OIDC_ALLOW", "must list who may enter, as addresses, @domains or sub:SUBJECT")
	}
	return o, nil
}

// identity is what the provider says of a person.
type identity struct {
	Subject string `json:"sub"`
	Email   string `json:"email"`
	// Verified is true, or from some providers "true".
	Verified any `json:"email_verified"`
}

// isAuthorized takes an address only if the provider has verified it.
func (o *oidcLogin) isAuthorized(user identity) bool {
	domain := user.Email[max(0, strings.LastIndexByte(user.Email, '@')):]
	return slices.ContainsFunc(o.allow, func(entry string) bool {
		if subject, ok := strings.CutPrefix(entry, "sub:"); ok {
			return subject == user.Subject
		}
		return (user.Verified == true ||
			user.Verified == "true") && slices.Contains([]string{foldASCII(user.Email), foldASCII(domain)}, foldASCII(entry))
	})
}

// foldASCII leaves other letters alone, since some of them lower to ASCII ones.
func foldASCII(text string) string {
	return strings.Map(func(c rune) rune {
		if c >= 'A' && c <= 'Z' {
			return c + 'a' - 'A'
		}
		return c
	}, text)
}

func (g *authenticator) getOIDCClient(ctx context.Context, r *http.Request) (*oidc.Provider, *oauth2.Config, error) {
	provider, err := oidc.NewProvider(ctx, g.oidc.issuer)
	if err != nil {
		return nil, nil, fmt.Errorf("the provider cannot be reached: %w", err)
	}
	callbackURL := url.URL{Scheme: "http", Host: r.Host, Path: callbackPath}
	if g.publicURL != nil {
		callbackURL.Scheme = g.publicURL.Scheme
		callbackURL.Host = g.publicURL.Host
	}
	return provider, &oauth2.Config{
		ClientID: g.oidc.clientID, ClientSecret: g.oidc.secret, Endpoint: provider.Endpoint(),
		RedirectURL: callbackURL.String(), Scopes: []string{oidc.ScopeOpenID, "email"},
	}, nil
}

// The state, the nonce and the PKCE verifier all derive from the attempt in the cookie.
func (g *authenticator) beginOIDC(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), providerTimeout)
	defer cancel()
	_, client, err := g.getOIDCClient(ctx, r)
	if err != nil {
		g.redirectToSignIn(w, r, err)
		return
	}
	attempt := rand.Text()
	g.setAttempt(w, g.signToken("attempt", attempt, attemptLifetime), int(attemptLifetime.Seconds()))
	//nolint:gosec // the destination is the configured provider
	http.Redirect(w, r, client.AuthCodeURL(g.computeSignature("state", attempt),
		oidc.Nonce(g.computeSignature("nonce", attempt)), oauth2.S256ChallengeOption(g.computeSignature("verifier", attempt))), http.StatusFound)
}

func (g *authenticator) setAttempt(w http.ResponseWriter, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: attemptCookie, Value: value, Path: callbackPath, MaxAge: maxAge,
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: g.publicURL != nil && g.publicURL.Scheme == "https",
	})
}

func (g *authenticator) finishOIDC(w http.ResponseWriter, r *http.Request) {
	g.setAttempt(w, "", -1)
	user, err := g.identifyUser(r)
	if err == nil && !g.oidc.isAuthorized(user) {
		err = fmt.Errorf("%s (sub:%s, verified: %v) is not in BERTH_DASHBOARD_OIDC_ALLOW", user.Email, user.Subject, user.Verified)
	}
	if err != nil {
		g.redirectToSignIn(w, r, err)
		return
	}
	// A fragment reaches the page, and no server or log.
	http.Redirect(w, r, "/#token="+g.newSession(r, user.Email+" sub:"+user.Subject), http.StatusFound)
}

func (g *authenticator) identifyUser(r *http.Request) (user identity, err error) {
	attempt := ""
	hasValidCookie := false
	if cookie, err := r.Cookie(attemptCookie); err == nil {
		attempt, hasValidCookie = g.verifyToken("attempt", cookie.Value)
	}
	query := r.URL.Query()
	if !hasValidCookie || query.Get("state") != g.computeSignature("state", attempt) {
		return user, errors.New("that sign-in was not started in this browser, or took too long; try again")
	}
	if query.Has("error") {
		return user, fmt.Errorf("the provider answered %.80q", query.Get("error"))
	}
	ctx, cancel := context.WithTimeout(r.Context(), providerTimeout)
	defer cancel()
	provider, client, err := g.getOIDCClient(ctx, r)
	if err != nil {
		return user, err
	}
	tokens, err := client.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(g.computeSignature("verifier", attempt)))
	if err != nil {
		return user, err
	}
	raw, _ := tokens.Extra("id_token").(string)
	token, err := provider.Verifier(&oidc.Config{ClientID: g.oidc.clientID}).Verify(ctx, raw)
	if err != nil {
		return user, err
	}
	if token.Nonce != g.computeSignature("nonce", attempt) {
		return user, errors.New("the provider's token is for another sign-in")
	}
	if err := token.Claims(&user); err != nil {
		return user, fmt.Errorf("read the ID token's claims: %w", err)
	}
	if g.oidc.isAuthorized(user) || user.Email != "" && user.Verified != nil || provider.UserInfoEndpoint() == "" {
		return user, nil
	}
	return fetchUserInfo(ctx, provider, tokens, user.Subject)
}

// fetchUserInfo gets the claims that a provider may leave out of the ID token (OpenID Connect Core, 5.4).
// The address and its verification both come from the response, so that neither vouches for another's.
func fetchUserInfo(ctx context.Context, provider *oidc.Provider, tokens *oauth2.Token, subject string) (identity, error) {
	var user identity
	info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
	if err == nil {
		err = info.Claims(&user)
	}
	if err != nil {
		return identity{}, fmt.Errorf("the ID token of sub:%s has no verified email, and the UserInfo request failed: %w", subject, err)
	}
	if user.Subject != subject {
		return identity{}, fmt.Errorf("the provider's UserInfo is for sub:%s, and its ID token for sub:%s", user.Subject, subject)
	}
	return user, nil
}

// redirectToSignIn has the page show its sign-in again, with the reason.
func (g *authenticator) redirectToSignIn(w http.ResponseWriter, r *http.Request, err error) {
	g.log.Warn("a sign-in was refused", "from", r.RemoteAddr, "error", err)
	http.Redirect(w, r, "/#"+url.Values{"error": {fmt.Sprintf("%.300s", err)}}.Encode(), http.StatusFound)
}
