package testbed

import (
	"net"
	"strings"
	"testing"
)

// IsolateNetworkWithKubernetes is IsolateNetwork with the test node's API server at its usual address.
func IsolateNetworkWithKubernetes(t testing.TB) {
	t.Helper()
	address := strings.TrimPrefix(Kubectl(t, "config", "view", "--output", "jsonpath={.clusters[0].cluster.server}"), "https://")
	IsolateNetwork(t)
	listener, err := net.Listen("tcp", address)
	Must(t, err)
	startRelay(t, listener, address)
}
