package main

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

type daytonaSandbox struct {
	ID               string            `json:"id"`
	Name             string            `json:"name"`
	State            string            `json:"state"`
	ErrorReason      string            `json:"errorReason,omitempty"`
	Labels           map[string]string `json:"labels"`
	Memory           int               `json:"memory"`
	NetworkBlockAll  bool              `json:"networkBlockAll"`
	NetworkAllowList string            `json:"networkAllowList,omitempty"`
	DomainAllowList  string            `json:"domainAllowList,omitempty"`
	AutoDestroyAt    string            `json:"autoDestroyAt,omitempty"`
	BuildInfo        struct {
		DockerfileContent string `json:"dockerfileContent"`
	} `json:"buildInfo"`

	// token is the only valid one: a new one revokes it.
	token string
	// v2 is the request of a sandbox on version 2, and nil on version 0.
	v2 *v2Request
}

type daytona struct {
	gateway *net.TCPAddr

	mu        sync.Mutex
	sandboxes map[string]*daytonaSandbox
}

func serveDaytona(api, gateway net.Listener) {
	d := &daytona{gateway: gateway.Addr().(*net.TCPAddr), sandboxes: map[string]*daytonaSandbox{}}
	go d.serveGateway(gateway)
	mux := http.NewServeMux()
	route := func(pattern string, handle func(*daytonaSandbox, *http.Request) (int, any)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			d.mu.Lock()
			defer d.mu.Unlock()
			ref := r.PathValue("ref")
			sb := d.findSandbox(func(sb *daytonaSandbox) bool { return sb.v2 == nil && (sb.ID == ref || sb.Name == ref) })
			status := http.StatusNotFound
			body := any("Sandbox with ID or name " + ref + " not found")
			if r.Header.Get("Authorization") != "Bearer "+secret {
				status = http.StatusUnauthorized
				body = "Invalid credentials"
			} else if sb != nil || ref == "" {
				status, body = handle(sb, r)
			}
			if status != http.StatusOK {
				body = map[string]any{"statusCode": status, "message": body, "error": http.StatusText(status)}
			}
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body)
		})
	}
	route("POST /api/sandbox", d.createSandbox)
	route("GET /api/sandbox/{ref}", func(sb *daytonaSandbox, _ *http.Request) (int, any) { return http.StatusOK, sb })
	route("POST /api/sandbox/{ref}/start", d.newTransitionHandler("starting", "started", "start"))
	route("POST /api/sandbox/{ref}/stop", d.newTransitionHandler("stopping", "stopped", "stop", "--time", "0"))
	route("DELETE /api/sandbox/{ref}", d.newTransitionHandler("destroying", "destroyed", "rm", "--force"))
	route("POST /api/sandbox/{ref}/ssh-access", func(sb *daytonaSandbox, _ *http.Request) (int, any) {
		sb.token = newID("token")
		return http.StatusOK, map[string]string{"token": sb.token, "sshCommand": fmt.Sprintf("ssh -p %d %s@%s", d.gateway.Port, sb.token, d.gateway.IP)}
	})
	route("POST /api/sandbox/{ref}/ttl/{minutes}", func(sb *daytonaSandbox, r *http.Request) (int, any) {
		minutes, _ := strconv.Atoi(r.PathValue("minutes"))
		sb.AutoDestroyAt = time.Now().Add(time.Duration(minutes) * time.Minute).UTC().Format(time.RFC3339)
		return http.StatusOK, sb
	})
	d.registerV2(mux)
	log.Fatal(http.Serve(api, mux))
}

func (d *daytona) findSandbox(match func(*daytonaSandbox) bool) *daytonaSandbox {
	for _, sb := range d.sandboxes {
		if sb.State != "destroyed" && match(sb) {
			return sb
		}
	}
	return nil
}

// startTransition does the work after the reply, as Daytona does.
func (d *daytona) startTransition(sb *daytonaSandbox, during, after, failed string, work func() error) (int, any) {
	sb.State = during
	go func() {
		err := work()
		d.mu.Lock()
		defer d.mu.Unlock()
		if sb.State = after; err != nil && after != "destroyed" {
			sb.State = failed
			sb.ErrorReason = err.Error()
		}
	}()
	return http.StatusOK, sb
}

func (d *daytona) createSandbox(_ *daytonaSandbox, r *http.Request) (int, any) {
	sb := &daytonaSandbox{ID: newID("daytona-")}
	request, err := io.ReadAll(r.Body)
	switch err := errors.Join(err, json.Unmarshal(request, sb)); {
	case err != nil:
		return http.StatusBadRequest, err.Error()
	case strings.Count(sb.NetworkAllowList, ",") >= 10:
		return http.StatusBadRequest, "Network allow list cannot contain more than 10 networks"
	case d.findSandbox(func(other *daytonaSandbox) bool { return other.v2 == nil && other.Name == sb.Name }) != nil:
		return http.StatusConflict, "Sandbox with name " + sb.Name + " already exists"
	}
	d.sandboxes[sb.ID] = sb
	return d.startTransition(sb, "creating", "started", "build_failed", func() error {
		return launchContainer(sb.ID, parseBaseImage(sb.BuildInfo.DockerfileContent), []string{"sleep", "86400"}, sb.Memory<<10, request)
	})
}

func (d *daytona) newTransitionHandler(during, after string, command ...string) func(*daytonaSandbox, *http.Request) (int, any) {
	return func(sb *daytonaSandbox, _ *http.Request) (int, any) {
		if strings.HasSuffix(sb.State, "ing") {
			return http.StatusConflict, "Sandbox state change in progress"
		}
		return d.startTransition(sb, during, after, "error", func() error {
			_, err := runDocker(append(slices.Clip(command), sb.ID)...)
			return err
		})
	}
}

// serveGateway takes the token as the user's name, with no other authentication.
func (d *daytona) serveGateway(listener net.Listener) {
	_, key, _ := ed25519.GenerateKey(nil)
	signer, _ := ssh.NewSignerFromKey(key)
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go func() {
			defer func() { _ = conn.Close() }()
			client, channels, requests, err := ssh.NewServerConn(conn, config)
			if err != nil {
				return
			}
			go ssh.DiscardRequests(requests)
			d.mu.Lock()
			sb := d.findSandbox(func(sb *daytonaSandbox) bool { return sb.token == client.User() && sb.State == "started" })
			d.mu.Unlock()
			if sb == nil {
				return
			}
			for channel := range channels {
				go serveSession(sb.ID, channel)
			}
		}()
	}
}

// serveSession passes on neither stderr nor the exit status, which is the real gateway at its worst.
func serveSession(id string, newChannel ssh.NewChannel) {
	channel, requests, err := newChannel.Accept()
	if err != nil {
		return
	}
	defer func() { _ = channel.Close() }()
	for request := range requests {
		var payload struct{ Command string }
		isExec := request.Type == "exec" && ssh.Unmarshal(request.Payload, &payload) == nil
		if _ = request.Reply(isExec, nil); !isExec {
			continue
		}
		go ssh.DiscardRequests(requests)
		cmd := newExecCommand(id, "/bin/sh", "-c", payload.Command)
		cmd.Stdout = channel
		stdin, _ := cmd.StdinPipe()
		go func() {
			_, _ = io.Copy(stdin, channel)
			_ = stdin.Close()
		}()
		_ = cmd.Run()
		return
	}
}
