package egress

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/proxy"

	"github.com/berth/berth/internal/egress/policy"
)

// Upstream is the host's own proxy settings. Its zero value connects directly.
type Upstream struct {
	plainProxy, tunnelProxy string
	// bypass admits what no_proxy lists.
	bypass policy.Policy
}

// ParseUpstream reads the proxy variables, by their lower-case names.
func ParseUpstream(variables map[string]string) Upstream {
	upstream := Upstream{
		plainProxy:  cmp.Or(variables["http_proxy"], variables["all_proxy"]),
		tunnelProxy: cmp.Or(variables["https_proxy"], variables["all_proxy"]),
	}
	for entry := range strings.FieldsSeq(strings.ReplaceAll(variables["no_proxy"], ",", " ")) {
		upstream.bypass.Open = upstream.bypass.Open || entry == "*"
		domain := strings.TrimLeft(entry, "*.")
		for _, pattern := range []string{domain, "*." + domain} {
			if rule, err := policy.ParseRule(pattern); err == nil {
				upstream.bypass.Rules = append(upstream.bypass.Rules, rule)
			}
		}
	}
	return upstream
}

// selectProxy returns nil for a target that is reached directly, as the host's loopback always is.
func (u Upstream) selectProxy(target policy.Target, isTunnel bool) (*url.URL, error) {
	variable := "http_proxy"
	setting := u.plainProxy
	if isTunnel {
		variable = "https_proxy"
		setting = u.tunnelProxy
	}
	if setting == "" || isLoopback(target) || u.bypass.Admit(target) == nil {
		return nil, nil
	}
	if !strings.Contains(setting, "://") {
		setting = "http://" + setting
	}
	proxyURL, err := url.Parse(setting)
	if err != nil || proxyURL.Hostname() == "" { // err would quote the password
		return nil, fmt.Errorf("the host's proxy variable, %s or all_proxy, is not a URL", variable)
	}
	return proxyURL, nil
}

// dialUpstream gives the upstream proxy the target's name, which is what its rules match.
func dialUpstream(ctx context.Context, proxyURL *url.URL, target policy.Target, isTunnel bool) (serverConn, error) {
	defaultPort, isSupported := map[string]string{"http": "80", "socks5": "1080", "socks5h": "1080"}[proxyURL.Scheme]
	if !isSupported {
		return serverConn{}, fmt.Errorf("it is a %.20s:// proxy, and only http:// and socks5:// ones can be used", proxyURL.Scheme)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(proxyURL.Hostname(), cmp.Or(proxyURL.Port(), defaultPort)))
	if err != nil {
		return serverConn{}, err
	}
	server := newServerConn(conn)
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline)
	switch {
	case proxyURL.Scheme != "http":
		err = requestSOCKSTunnel(conn, proxyURL, target)
	case isTunnel:
		server.bufferedConn, err = requestHTTPTunnel(conn, proxyURL, target)
	default:
		server.httpProxy = proxyURL
	}
	if err != nil {
		_ = conn.Close()
		return serverConn{}, err
	}
	_ = conn.SetDeadline(time.Time{})
	return server, nil
}

// connectedDialer is a dialer whose connection is already open.
type connectedDialer struct{ conn net.Conn }

func (d connectedDialer) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

func requestSOCKSTunnel(conn net.Conn, proxyURL *url.URL, target policy.Target) error {
	dialer, err := proxy.FromURL(proxyURL, connectedDialer{conn})
	if err != nil {
		return err
	}
	_, err = dialer.Dial("tcp", target.String())
	return err
}

func requestHTTPTunnel(conn net.Conn, proxyURL *url.URL, target policy.Target) (bufferedConn, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Host: target.String()}, Header: http.Header{}}
	if proxyURL.User != nil {
		password, _ := proxyURL.User.Password()
		credentials := base64.StdEncoding.EncodeToString([]byte(proxyURL.User.Username() + ":" + password))
		request.Header.Set("Proxy-Authorization", "Basic "+credentials)
	}
	if err := request.Write(conn); err != nil {
		return bufferedConn{}, err
	}
	reader := bufio.NewReader(io.LimitReader(conn, maxHeaderBytes))
	response, err := http.ReadResponse(reader, request) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return bufferedConn{}, err
	}
	if response.StatusCode/100 != 2 {
		return bufferedConn{}, fmt.Errorf("it responded with %.200s", response.Status)
	}
	return prependBuffered(conn, reader), nil
}
