package api

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/config"
)

// The variables that set up the API, in the environment or a profile's .env.
const (
	varEnabled = "API_SERVER_ENABLED"
	varKey     = "API_SERVER_KEY"
	varHost    = "API_SERVER_HOST"
	varPort    = "API_SERVER_PORT"
)

const (
	// A named profile gets one of the profilePortCount ports that follow defaultPort.
	defaultPort, profilePortCount = 8642, 200
	// portFile, in a named profile's directory, stores that port.
	portFile = "api_port"
)

func lookUpVariable(c *config.Config, name string) string {
	value, _ := c.Lookup(name)
	return strings.TrimSpace(value)
}

func isEnabled(c *config.Config) (bool, error) {
	text := cmp.Or(lookUpVariable(c, varEnabled), "false")
	on, err := config.ParseBool(text)
	if err != nil {
		return false, config.Errorf(varEnabled, "%.8q %w", text, err) // a longer value may be the key
	}
	return on, nil
}

// getAPIKey fails if the settings have no valid key, or disable the API.
func getAPIKey(c *config.Config) (string, error) {
	if on, err := isEnabled(c); !on {
		return "", cmp.Or(err, config.Errorf(varEnabled, "it is now off, so every request is refused"))
	}
	key, err := LookupKey(c)
	if key == "" && err == nil {
		return "", newShortKeyError(c)
	}
	return key, err
}

// LookupKey returns API_SERVER_KEY, which is empty if it is not set. It rejects one that is too short.
func LookupKey(c *config.Config) (string, error) {
	key := lookUpVariable(c, varKey)
	if key != "" && utf8.RuneCountInString(key) < MinKeyLength {
		return "", newShortKeyError(c)
	}
	return key, nil
}

func newShortKeyError(c *config.Config) error {
	return config.Errorf(varKey, "the API needs a key of at least %d characters; put one, as from `openssl rand -hex 32`, in %s",
		MinKeyLength, c.DotenvPath())
}

func openListener(c *config.Config) (net.Listener, error) {
	host := strings.Trim(cmp.Or(lookUpVariable(c, varHost), "127.0.0.1"), "[]")
	text := lookUpVariable(c, varPort)
	if text == "" && c.Profile != config.DefaultProfile {
		return listenOnProfilePort(c.Home, host)
	}
	port, err := strconv.ParseUint(cmp.Or(text, strconv.Itoa(defaultPort)), 10, 16)
	if err != nil {
		return nil, config.Errorf(varPort, "%.40q is not a port", text)
	}
	return listenOn(host, int(port))
}

func listenOn(host string, port int) (net.Listener, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	switch {
	case err == nil:
		return listener, nil
	case errors.Is(err, syscall.EADDRINUSE): // which may be temporary, so a supervisor should retry
		return nil, fmt.Errorf("%w; stop what uses the port, or set %s", err, varPort)
	case errors.Is(err, fs.ErrPermission):
		return nil, config.Errorf(varPort, "%w", err)
	}
	return nil, config.Errorf(varHost, "%w", err)
}

// listenOnProfilePort reuses a profile's stored port. The first time, it
// selects a free one that no other profile has, starting from a hash of its name.
func listenOnProfilePort(home config.Home, host string) (net.Listener, error) {
	if port := readStoredPort(home); port != 0 {
		return listenOn(host, port)
	}
	profiles, err := home.ListProfiles()
	if err != nil {
		return nil, err
	}
	isAssigned := map[int]bool{}
	for _, other := range profiles {
		isAssigned[readStoredPort(other)] = true
		if c, _ := config.Load(other); c != nil {
			configuredPort, _ := strconv.Atoi(c.Dotenv()[varPort])
			isAssigned[configuredPort] = true
		}
	}
	start := int(crc32.ChecksumIEEE([]byte(home.Profile)) % profilePortCount)
	for i := range profilePortCount {
		port := defaultPort + 1 + (start+i)%profilePortCount
		if isAssigned[port] {
			continue
		}
		listener, err := listenOn(host, port)
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		}
		if err == nil {
			if err = renameio.WriteFile(filepath.Join(home.Dir(), portFile), fmt.Appendln(nil, port), 0o600); err != nil {
				_ = listener.Close()
			}
		}
		return listener, err
	}
	return nil, config.Errorf(varPort, "ports %d to %d are all in use; choose another", defaultPort+1, defaultPort+profilePortCount)
}

// readStoredPort is 0 if the profile has none.
func readStoredPort(home config.Home) int {
	text, _ := os.ReadFile(filepath.Join(home.Dir(), portFile))
	port, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 16)
	if err != nil {
		return 0
	}
	return int(port)
}
