package api

import (
	"net"
	"net/http"
	"net/url"
	"strings"
)

// OriginPolicy rejects the requests of other sites, including those that have pointed a name of theirs at loopback.
type OriginPolicy struct {
	// IsLoopback means that the server listens on loopback, so a Host must name that or PublicHost.
	IsLoopback bool
	// PublicHost, if set, is a further host by which clients reach the server.
	PublicHost string
	// HostMessage is the error for any other Host.
	HostMessage string
}

// Enforce passes next the requests whose Host and Origin the policy allows.
func (p OriginPolicy) Enforce(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !p.allowsHost(r.Host):
			writeError(w, newFailure(http.StatusForbidden, "denied", "%s", p.HostMessage))
		case !p.allowsOrigin(r):
			writeError(w, newFailure(http.StatusForbidden, "denied", "requests from other sites are refused"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (p OriginPolicy) isPublicHost(host string) bool {
	return p.PublicHost != "" && strings.EqualFold(host, p.PublicHost)
}

func (p OriginPolicy) allowsHost(host string) bool {
	return !p.IsLoopback || isLoopbackHost(host) || p.isPublicHost(host)
}

func isLoopbackHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return name == "localhost" || net.ParseIP(name).IsLoopback()
}

func (p OriginPolicy) allowsOrigin(r *http.Request) bool {
	text := r.Header.Get("Origin")
	if text == "" {
		return true
	}
	origin, err := url.Parse(text)
	return err == nil && (origin.Host == r.Host || p.isPublicHost(origin.Host))
}
