// Command soakclient makes short connections of every kind from a sandbox, and checks the outcome of each.
//
//	soakclient PLAIN_ADDRESS SECRET_ADDRESS FIRST_INDEX COUNT
package main

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const proxyAddress = "127.0.0.1:61080"

// exchange sends each request, and checks that the first line of the last response has expectedStatus.
// With shouldReset it aborts the connection in place of closing it.
func exchange(address string, shouldReset bool, expectedStatus string, requestLines ...string) error {
	conn, err := net.DialTimeout("tcp", address, time.Minute)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if shouldReset {
		_ = conn.(*net.TCPConn).SetLinger(0)
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	responses := bufio.NewReader(conn)
	status := ""
	for _, line := range requestLines {
		if _, err := fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: %s\r\n\r\n", line, os.Args[1]); err != nil {
			return err
		}
		response, err := http.ReadResponse(responses, &http.Request{Method: http.MethodHead}) // which has no body to read
		if err != nil {
			return err
		}
		status = response.Status
	}
	if !strings.HasPrefix(status, expectedStatus) {
		return fmt.Errorf("%q: status %q, expected %s", requestLines, status, expectedStatus)
	}
	return nil
}

func sendSecret(transport *http.Transport) error {
	defer transport.CloseIdleConnections()
	request, err := http.NewRequest(http.MethodGet, "https://"+os.Args[2]+"/check", http.NoBody)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("GITHUB_TOKEN"))
	response, err := (&http.Client{Transport: transport, Timeout: time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if !strings.HasPrefix(string(body), "authorized") {
		return fmt.Errorf("body %q, expected \"authorized\": %w", body, err)
	}
	return nil
}

func makeConnection(index int) error {
	plainAddress := os.Args[1]
	deniedAddress := fmt.Sprintf("denied-%d.invalid:443", index)
	shouldReset := index/100%3 == 0
	switch percentile := index % 100; {
	case percentile < 25:
		return exchange(proxyAddress, shouldReset, "200", "GET http://"+plainAddress+"/")
	case percentile < 50:
		return exchange(proxyAddress, shouldReset, "200", "CONNECT "+plainAddress, "GET /")
	case percentile < 80:
		return exchange(plainAddress, shouldReset, "200", "GET /")
	case percentile < 90:
		return exchange(proxyAddress, shouldReset, "403", "CONNECT "+deniedAddress)
	case percentile < 96:
		host, _, _ := net.SplitHostPort(plainAddress)
		if err := exchange(fmt.Sprint(host, ":", 1+index%1000), false, ""); !errors.Is(err, syscall.ECONNREFUSED) {
			return fmt.Errorf("a denied port was not refused: %w", err)
		}
		return nil
	case percentile < 98:
		return sendSecret(&http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true})
	}
	return sendSecret(&http.Transport{TLSClientConfig: &tls.Config{NextProtos: []string{"http/1.1"}}})
}

func main() {
	firstIndex, _ := strconv.Atoi(os.Args[3])
	count, _ := strconv.Atoi(os.Args[4])
	for index := firstIndex; index < firstIndex+count; index++ {
		if err := makeConnection(index); err != nil {
			log.Fatalf("connection %d: %v", index, err)
		}
	}
	fmt.Println("hi")
}
