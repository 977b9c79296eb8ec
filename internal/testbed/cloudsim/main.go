// Command cloudsim stands in for Modal and Daytona in tests. It speaks their
// protocols on loopback, and each of its sandboxes is a Docker container with
// the sandbox's ID for a name. It prints the variables that lead to it, and
// removes its containers when its stdin ends.
package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// secret is every key and token that the services accept.
const secret = "test-secret"

// owner labels this process's containers, and the images made from them.
var owner = "berth-cloudsim=" + rand.Text()

func main() {
	modal := listenOnLoopback()
	daytona := listenOnLoopback()
	gateway := listenOnLoopback()
	go serveModal(modal)
	go serveDaytona(daytona, gateway)
	modalGateway := listenOnLoopback()
	go serveModalGateway(modalGateway)
	fmt.Printf("MODAL_GATEWAY_URL=http://%s TOOL_GATEWAY_USER_TOKEN=%s ", modalGateway.Addr(), secret)
	fmt.Printf("MODAL_SERVER_URL=http://%s MODAL_TOKEN_ID=test MODAL_TOKEN_SECRET=%s DAYTONA_API_URL=http://%s/api DAYTONA_API_KEY=%[2]s\n",
		modal.Addr(), secret, daytona.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
	for _, kind := range []string{"container", "image"} {
		if ids, _ := runDocker(kind, "ls", "--all", "--quiet", "--filter", "label="+owner); ids != "" {
			_, _ = runDocker(append([]string{kind, "rm", "--force"}, strings.Fields(ids)...)...)
		}
	}
}

func listenOnLoopback() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	return listener
}

func newID(prefix string) string { return prefix + strings.ToLower(rand.Text()) }

func runDocker(args ...string) (string, error) {
	out, err := exec.Command("docker", args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

// launchContainer starts a container. Its label berth-cloudsim-request shows tests what was asked for.
func launchContainer(id, image string, command []string, memoryMB int, request []byte) error {
	_, err := runDocker(slices.Concat([]string{
		"run", "--detach", "--name", id, "--pull", "never", "--init", "--network", "none", "--user", "0", "--entrypoint", "",
		"--pids-limit", "2048", "--memory", fmt.Sprint(memoryMB, "m"), "--label", owner, "--label", "berth-cloudsim-request=" + string(request), image,
	}, command)...)
	return err
}

// parseBaseImage returns the image in a Dockerfile's first line.
func parseBaseImage(line string) string {
	return strings.TrimPrefix(strings.SplitN(line, "\n", 2)[0], "FROM ")
}

func newExecCommand(id string, command ...string) *exec.Cmd {
	return exec.Command("docker", append([]string{"exec", "--interactive", id}, command...)...)
}
