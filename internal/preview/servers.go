package preview

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/filelock"
)

const (
	// URLVariable names the URL whose subdomains lead to the server, where those of localhost do not.
	URLVariable = "BERTH_PREVIEW_URL"
	// serverPrefix and a port name a file, in a profile's dirName, that is locked while a server of the profile listens there.
	serverPrefix = "port-"
)

// LookupBaseURL returns the value of URLVariable, or nil if that is not set.
func LookupBaseURL(settings *config.Config) (*url.URL, error) {
	text, _ := settings.Lookup(URLVariable)
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil //nolint:nilnil // the variable is optional
	}
	base, err := url.Parse(text)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" || net.ParseIP(base.Hostname()) != nil ||
		strings.Trim(base.Path, "/") != "" {
		return nil, config.Errorf(URLVariable, "%s must be a URL with a domain name and no path, such as https://preview.example.com",
			config.QuoteURL(text))
	}
	return base, nil
}

// FormatLocalURL returns the base URL of a server on a loopback port. Browsers resolve every subdomain of localhost to loopback.
func FormatLocalURL(port string) *url.URL {
	return &url.URL{Scheme: "http", Host: strings.TrimSuffix("localhost:"+port, ":")}
}

// RegisterServer lets FindServer find a server until unregister is called or the process ends. It ignores one that localhost cannot reach.
func RegisterServer(home config.Home, address net.Addr) (unregister func(), err error) {
	tcp, isTCP := address.(*net.TCPAddr)
	if !isTCP || !tcp.IP.IsLoopback() && !tcp.IP.IsUnspecified() {
		return func() {}, nil
	}
	path := filepath.Join(home.Dir(), dirName, serverPrefix+strconv.Itoa(tcp.Port))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil { // FindServer holds it for a moment
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return func() {
		_ = os.Remove(path) // FindServer ignores a file that is not locked
		_ = lock.Close()
	}, nil
}

// FindServer returns the base URL of the profile's previews: the configured one, or else that of a running server.
func FindServer(settings *config.Config) (*url.URL, error) {
	if base, err := LookupBaseURL(settings); base != nil || err != nil {
		return base, err
	}
	directory := filepath.Join(settings.Dir(), dirName)
	entries, _ := os.ReadDir(directory) // the directory is absent until a server has run
	for _, entry := range entries {
		port, isServer := strings.CutPrefix(entry.Name(), serverPrefix)
		if !isServer {
			continue
		}
		if isLocked, _ := filelock.IsLocked(filepath.Join(directory, entry.Name())); isLocked {
			return FormatLocalURL(port), nil
		}
	}
	return nil, errors.New("no server of this profile is running; start `berth serve`, or use `berth forward`, which needs none")
}
