package docker

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// `docker info` runs each of the client's plugins, which takes several times as long as the query. So Docker's daemon is
// asked directly, through `docker system dial-stdio`, which reaches it by the same context, TLS or ssh as any other command.

const infoRequest = "GET /info HTTP/1.1\r\nHost: docker\r\nConnection: close\r\n\r\n"

// requestInfo fails unless the program is Docker's client, and Docker's daemon has answered it.
func (e engine) requestInfo(ctx context.Context) (i engineInfo, err error) {
	if e.Name() != "docker" {
		return i, errors.ErrUnsupported
	}
	ctx, cancelProbe := e.withProbe(ctx)
	defer cancelProbe()
	ctx, cancelTimeout := context.WithTimeout(ctx, queryTimeout)
	defer cancelTimeout()
	stdin, requestWriter, err := os.Pipe()
	if err != nil {
		return i, err
	}
	defer func() { _ = requestWriter.Close() }() // the daemon cancels a request whose input ends earlier
	if _, err := requestWriter.WriteString(infoRequest); err != nil {
		return i, errors.Join(err, stdin.Close())
	}
	responseReader, stdout := io.Pipe()
	defer func() { _ = responseReader.Close() }()
	go func() {
		defer func() { _ = stdin.Close() }()
		stdout.CloseWithError(e.Run(ctx, stdin, stdout, nil, "system", "dial-stdio"))
	}()
	response, err := http.ReadResponse(bufio.NewReader(responseReader), nil)
	if err != nil {
		return i, err
	}
	defer func() { _ = response.Body.Close() }()
	// Podman, also under the name docker, answers in Docker's form, without what its own `info` has.
	if server := response.Header.Get("Server"); response.StatusCode != http.StatusOK || !strings.HasPrefix(server, "Docker/") {
		return i, fmt.Errorf("GET /info: status %d from the server %q", response.StatusCode, server)
	}
	if err := json.NewDecoder(response.Body).Decode(&i); err != nil {
		return i, fmt.Errorf("GET /info: %w", err)
	}
	if i.ServerVersion == "" { // the answer to a canceled request is null
		return i, errors.New("GET /info: the answer has no ServerVersion")
	}
	i.ClientInfo.Context = getContextName()
	return i, nil
}

// getClientConfigPath returns the path of Docker's config.json.
func getClientConfigPath() string {
	home, _ := os.UserHomeDir() // without one, the CLI finds no file either
	return filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker")), "config.json")
}

// getContextName returns the context that Docker's client uses without DOCKER_HOST, or "" for the default one.
func getContextName() string {
	var clientConfig struct{ CurrentContext string }
	if content, err := os.ReadFile(getClientConfigPath()); err == nil {
		_ = json.Unmarshal(content, &clientConfig) // the client ignores an invalid file too
	}
	return cmp.Or(os.Getenv("DOCKER_CONTEXT"), clientConfig.CurrentContext)
}
