package main

import (
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

// modalGateway stands in for the tool gateway of Hermes Agent.
type modalGateway struct {
	mutex sync.Mutex
	// sandboxIDs is by idempotency key, logicalKeys by the ID of a running sandbox, and snapshots by logical key.
	sandboxIDs, logicalKeys, snapshots map[string]string
	execResults                        sync.Map
}

// synchronousExecTime is how long a request waits for its command, before the client must poll.
const synchronousExecTime = 200 * time.Millisecond

func serveModalGateway(listener net.Listener) {
	gateway := &modalGateway{sandboxIDs: map[string]string{}, logicalKeys: map[string]string{}, snapshots: map[string]string{}}
	mux := http.NewServeMux()
	for pattern, handler := range map[string]func(*http.Request, []byte) (int, any){
		"POST /v1/sandboxes":                  gateway.createSandbox,
		"POST /v1/sandboxes/{id}/execs":       gateway.startExec,
		"GET /v1/sandboxes/{id}/execs/{exec}": gateway.getExec,
		"POST /v1/sandboxes/{id}/terminate":   gateway.terminateSandbox,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			status, reply := newGatewayError(http.StatusUnauthorized, "invalid token")
			if r.Header.Get("Authorization") == "Bearer "+secret {
				status, reply = handler(r, body)
			}
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(reply)
		})
	}
	log.Fatal(http.Serve(listener, mux)) //nolint:gosec // a test server
}

func newGatewayError(status int, message string) (int, any) {
	return status, map[string]string{"error": message}
}

func (g *modalGateway) createSandbox(r *http.Request, body []byte) (int, any) {
	var request struct {
		Image, LogicalKey string
		MemoryMiB         float64
	}
	idempotencyKey := r.Header.Get("X-Idempotency-Key")
	if json.Unmarshal(body, &request) != nil || idempotencyKey == "" {
		return newGatewayError(http.StatusBadRequest, "invalid request")
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.sandboxIDs[idempotencyKey] == "" {
		id := newID("managed-")
		if snapshot := g.snapshots[request.LogicalKey]; snapshot != "" {
			request.Image = snapshot
		}
		if err := launchContainer(id, request.Image, []string{"sleep", "2147483647"}, int(request.MemoryMiB), body); err != nil {
			return newGatewayError(http.StatusBadRequest, err.Error())
		}
		g.sandboxIDs[idempotencyKey] = id
		g.logicalKeys[id] = request.LogicalKey
	}
	return http.StatusOK, map[string]string{"id": g.sandboxIDs[idempotencyKey]}
}

func (g *modalGateway) startExec(r *http.Request, body []byte) (int, any) {
	var request struct{ ExecID, Command, StdinData string }
	if json.Unmarshal(body, &request) != nil {
		return newGatewayError(http.StatusBadRequest, "invalid request")
	}
	g.execResults.Store(request.ExecID, map[string]any{"execId": request.ExecID, "status": "running"})
	done := make(chan struct{})
	cmd := newExecCommand(r.PathValue("id"), "sh", "-c", request.Command)
	cmd.Stdin = strings.NewReader(request.StdinData)
	go func() {
		defer close(done)
		output, _ := cmd.CombinedOutput()
		g.execResults.Store(request.ExecID,
			map[string]any{"status": "completed", "output": string(output), "returncode": cmd.ProcessState.ExitCode()})
	}()
	select {
	case <-done:
	case <-time.After(synchronousExecTime):
	}
	r.SetPathValue("exec", request.ExecID)
	return g.getExec(r, nil)
}

func (g *modalGateway) getExec(r *http.Request, _ []byte) (int, any) {
	stored, _ := g.execResults.Load(r.PathValue("exec"))
	result, _ := stored.(map[string]any)
	if output, _ := result["output"].(string); result == nil || strings.Contains(output, "No such container: "+r.PathValue("id")) {
		return newGatewayError(http.StatusNotFound, "not found")
	}
	if result["status"] == "completed" {
		g.execResults.Delete(r.PathValue("exec"))
	}
	return http.StatusOK, result
}

func (g *modalGateway) terminateSandbox(r *http.Request, body []byte) (int, any) {
	var request struct{ SnapshotBeforeTerminate bool }
	id := r.PathValue("id")
	if _, err := runDocker("container", "inspect", id); err != nil || json.Unmarshal(body, &request) != nil {
		return newGatewayError(http.StatusNotFound, "not found")
	}
	if request.SnapshotBeforeTerminate {
		snapshot, err := runDocker("commit", id)
		if err != nil {
			return newGatewayError(http.StatusInternalServerError, err.Error())
		}
		g.mutex.Lock()
		g.snapshots[g.logicalKeys[id]] = snapshot
		g.mutex.Unlock()
	}
	_, _ = runDocker("rm", "--force", id)
	return http.StatusOK, map[string]string{}
}
