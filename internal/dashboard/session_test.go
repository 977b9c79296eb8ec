package dashboard

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/berth/berth/internal/api"
	"github.com/berth/berth/internal/testbed"
)

func signOut(t *testing.T, base, token string) {
	t.Helper()
	status, _ := sendRequest(t, "POST", base+"/auth/signout", "", "Authorization", "Bearer "+token)
	testbed.Equal(t, status, http.StatusNoContent)
}

func TestSignOutReplacesThePrintedTokenAndClosesTerminals(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	fixture.OK("exec", "true")
	base, readToken := startDashboard(t, fixture, "127.0.0.1")
	token := readToken()
	options := &websocket.DialOptions{Subprotocols: []string{"berth.terminal", token}}
	terminal, _, err := websocket.Dial(t.Context(), base+api.Prefix+"/sandboxes/default/terminal", options) //nolint:bodyclose // Dial does
	testbed.Must(t, err)
	defer func() { _ = terminal.CloseNow() }()
	testbed.Must(t, terminal.Write(t.Context(), websocket.MessageBinary, []byte("echo $((6*7))x; sleep 987654\n")))
	for output := ""; !strings.Contains(output, "42x"); {
		_, message, err := terminal.Read(t.Context())
		testbed.Must(t, err)
		output += string(message)
	}

	signOut(t, base, "not the token")
	testbed.Equal(t, statusWith(t, base, token), http.StatusOK)
	signOut(t, base, token)
	testbed.Equal(t, statusWith(t, base, token), http.StatusUnauthorized)
	for err == nil {
		_, _, err = terminal.Read(t.Context())
	}
	testbed.WaitUntil(t, "the terminal's command to end", func() bool {
		return fixture.Berth("exec", "grep -qs '98765[4]' /proc/[0-9]*/cmdline").Code != 0
	})
	testbed.Equal(t, statusWith(t, base, readToken()), http.StatusOK)
}

func TestSignOutRevokesOneSessionAcrossRestarts(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	env := []string{"BERTH_DASHBOARD_BASIC_AUTH_SECRET=0123456789abcdef", "BERTH_DASHBOARD_BASIC_AUTH_PASSWORD=open sesame"}
	base, _ := serveDashboard(t, fixture, "127.0.0.1", env...)
	var sessions [2]struct{ Token string }
	for index := range sessions {
		_, text := sendRequest(t, "POST", base+"/auth/password", `{"username": "admin", "password": "open sesame"}`)
		testbed.Must(t, json.Unmarshal([]byte(text), &sessions[index]))
	}
	signOut(t, base, sessions[0].Token)
	restarted, _ := serveDashboard(t, fixture, "127.0.0.1", env...)
	for _, server := range []string{base, restarted} {
		testbed.Equal(t, statusWith(t, server, sessions[0].Token), http.StatusUnauthorized)
		testbed.Equal(t, statusWith(t, server, sessions[1].Token), http.StatusOK)
	}
}
