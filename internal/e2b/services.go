package e2b

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/e2b/envd"
	"github.com/berth/berth/internal/e2b/interpreter"
	"github.com/berth/berth/internal/manager"
)

// The ports on which E2B's own servers listen in a sandbox. Berth serves them on the host.
const (
	envdPort        = 49983
	interpreterPort = 49999
)

// envdVersion selects the features that the SDKs use.
const envdVersion = envd.Version

// RequiresHTTP1 reports whether hostName is that of a code interpreter.
// Its SDK recognizes a killed sandbox by a closed connection, and not by the reset of an HTTP/2 stream.
func RequiresHTTP1(hostName string) bool {
	return strings.HasPrefix(hostName, strconv.Itoa(interpreterPort)+"-")
}

// newServices returns the handler of each of those ports. A handler gets its sandbox from endpoint.FromContext.
func newServices(m *manager.Manager) map[int]http.Handler {
	return map[int]http.Handler{
		envdPort:        envd.NewHandler(m),
		interpreterPort: interpreter.NewHandler(),
	}
}
