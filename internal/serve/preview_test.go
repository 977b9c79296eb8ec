package serve_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/berth/berth/internal/preview"
	"github.com/berth/berth/internal/testbed"
)

// startApplication returns the port of a web server, which is on the loopback of every sandbox of the local backend.
func startApplication(t *testing.T) int {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		_, _ = fmt.Fprintf(w, "%s %s %v", r.Host, r.RequestURI, r.Header) //nolint:gosec // it is plain text
	})
	mux.HandleFunc("/redirect", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "session=1; Domain=localhost; HttpOnly")
		//nolint:gosec // a test server
		http.Redirect(w, r, fmt.Sprintf("http://%s/next?a=b", r.Context().Value(http.LocalAddrContextKey)), http.StatusFound)
	})
	mux.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintln(w, "first line")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	mux.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		socket, err := websocket.Accept(w, r, nil) // which compares Origin with Host
		for err == nil {
			var message []byte
			if _, message, err = socket.Read(r.Context()); err == nil {
				err = socket.Write(r.Context(), websocket.MessageText, message)
			}
		}
	})
	application := httptest.NewServer(mux)
	t.Cleanup(application.Close)
	return application.Listener.Addr().(*net.TCPAddr).Port
}

func (s *server) createLink(task string, request object) preview.Link {
	s.t.Helper()
	s.expectStatus(http.StatusCreated, "POST /sandboxes", object{"task": task})
	return s.createFurtherLink(task, request)
}

func (s *server) createFurtherLink(task string, request object) (link preview.Link) {
	s.t.Helper()
	testbed.Must(s.t, json.Unmarshal([]byte(s.expectStatus(http.StatusCreated, "POST /sandboxes/"+task+"/previews", request).text), &link))
	return link
}

func TestPreviewTokenOpensOnePortAndNeverReachesTheSandbox(t *testing.T) {
	t.Parallel()
	port := startApplication(t)
	s := startServer(t, testbed.On(t, "local"))
	link := s.createLink("a", object{"port": port})
	cookie := "berth_preview_token=" + link.Token

	exchanged := s.expectStatus(http.StatusSeeOther, "GET "+link.Origin+"//example.com/?a=%zz&"+cookie, nil, "Accept", "text/html")
	testbed.Equal(t, exchanged.header.Get("Location"), link.Origin+"//example.com/?a=%zz")
	testbed.Contains(t, exchanged.header.Get("Set-Cookie"), cookie, "HttpOnly", "SameSite=Lax")
	for _, received := range []response{
		s.expectStatus(http.StatusOK, "GET "+link.URL, nil, "Cookie", "own=1", "Referer", link.URL),
		s.expectStatus(http.StatusOK, "GET "+link.Origin+"/api/v1/sandboxes", nil, "Cookie", "own=1; "+cookie),
		s.expectStatus(http.StatusOK, "POST "+link.Origin+"/", nil, "Cookie", cookie+"; own=1", "Origin", link.Origin),
		s.expectStatus(http.StatusOK, "GET "+link.Origin+"/", nil, preview.TokenHeader, link.Token, "Cookie", "own=1"),
	} {
		testbed.Contains(t, received.text, strings.TrimPrefix(link.Origin, "http://")+" /", "Cookie:[own=1]")
		if strings.Contains(received.text, link.Token) {
			t.Errorf("the sandbox received the token: %s", received.text)
		}
	}

	otherSandbox := s.createLink("b", object{"port": port})
	otherPort := s.createFurtherLink("a", object{"port": port ^ 1})
	expired := s.createFurtherLink("a", object{"port": port, "ttl_seconds": 1e-9})
	for _, token := range []string{"", s.key, otherSandbox.Token, otherPort.Token, expired.Token} {
		s.expectStatus(http.StatusUnauthorized, "GET "+link.Origin+"/", nil, preview.TokenHeader, token)
	}
	s.expectStatus(http.StatusUnauthorized, "POST "+link.Origin+"/", nil, "Cookie", cookie, "Origin", otherSandbox.Origin)
	s.expectStatus(http.StatusUnauthorized, "GET "+link.Origin+"/api/v1/sandboxes", nil, "Authorization", "Bearer "+s.key)
	s.expectStatus(http.StatusUnauthorized, "GET /sandboxes", nil, "Authorization", "Bearer "+link.Token)
	s.expectStatus(http.StatusForbidden, "GET /sandboxes", nil, "Origin", link.Origin)
	s.expectStatus(http.StatusBadRequest, "POST /sandboxes/a/previews", object{"port": 65536})

	s.expectStatus(http.StatusNoContent, "POST /sandboxes/a/stop", nil)
	testbed.Contains(t, s.expectStatus(http.StatusBadGateway, "GET "+link.URL, nil).text, "stopped")
	testbed.Equal(t, s.expectStatus(http.StatusOK, "GET /sandboxes/a", nil).fields["state"], "stopped")
	s.expectStatus(http.StatusNoContent, "DELETE /sandboxes/a", nil)
	s.expectStatus(http.StatusCreated, "POST /sandboxes", object{"task": "a"})
	s.expectStatus(http.StatusNotFound, "GET "+link.URL, nil)
}

func TestPreviewCarriesRedirectsStreamsAndWebSocketsUntilRevoked(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	port := strconv.Itoa(startApplication(t))
	fixture.OK("create")
	testbed.Contains(t, fixture.Berth("preview", port).Stderr, "start `berth serve`")
	s := startServer(t, fixture)
	var link preview.Link
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK("preview", "--json", port)), &link))
	testbed.Contains(t, link.Origin, "http://"+port+"-", strings.Replace(s.url, "http://127.0.0.1", ".localhost", 1))

	redirected := s.expectStatus(http.StatusFound, "GET "+link.Origin+"/redirect", nil, preview.TokenHeader, link.Token)
	testbed.Equal(t, redirected.header.Get("Location"), link.Origin+"/next?a=b")
	testbed.Equal(t, redirected.header.Get("Set-Cookie"), "session=1; HttpOnly")

	stream, err := s.client.Do(s.newRequest("GET "+link.Origin+"/stream", nil, preview.TokenHeader, link.Token))
	testbed.Must(t, err)
	defer func() { _ = stream.Body.Close() }()
	line, err := bufio.NewReader(stream.Body).ReadString('\n')
	testbed.Must(t, err)
	testbed.Equal(t, line, "first line\n")

	header := http.Header{"Cookie": {"berth_preview_token=" + link.Token}, "Origin": {link.Origin}}
	options := &websocket.DialOptions{HTTPClient: s.client, HTTPHeader: header}
	socket, _, err := websocket.Dial(t.Context(), link.Origin+"/socket", options) //nolint:bodyclose // Dial closes it
	testbed.Must(t, err)
	defer func() { _ = socket.CloseNow() }()
	testbed.Must(t, socket.Write(t.Context(), websocket.MessageText, []byte("update")))
	_, message, err := socket.Read(t.Context())
	testbed.Must(t, err)
	testbed.Equal(t, string(message), "update")

	fixture.OK("preview", "--revoke")
	s.expectStatus(http.StatusUnauthorized, "GET "+link.URL, nil)
	if _, _, err := socket.Read(t.Context()); err == nil {
		t.Error("the WebSocket outlasted its link")
	}
}

func TestPreviewOnAnotherDomainLooksLocalToTheSandbox(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "local")
	fixture.Write(fixture.Home+"/.env", "BERTH_PREVIEW_URL=http://preview.test\n")
	port := startApplication(t)
	s := startServer(t, fixture)
	link := s.createLink("a", object{"port": port})
	testbed.Contains(t, link.URL, ".preview.test/?")
	local := "localhost:" + strconv.Itoa(port)
	testbed.Contains(t, s.expectStatus(http.StatusOK, "POST "+link.URL, nil, "Origin", link.Origin).text, local+" / ", "[http://"+local+"]")
}

func TestPrivateServerOpensAPortForPreviewsOnly(t *testing.T) {
	t.Parallel()
	s, _ := startPrivateServer(t, testbed.On(t, "local"))
	link := s.createLink("a", object{"port": startApplication(t)})
	address := "127.0.0.1" + link.Origin[strings.LastIndex(link.Origin, ":"):]
	s.client = newClient("tcp", address)
	s.expectStatus(http.StatusOK, "GET "+link.URL, nil)
	s.expectStatus(http.StatusNotFound, "GET /sandboxes", nil)
}
