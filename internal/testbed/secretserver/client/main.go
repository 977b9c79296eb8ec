// Command client calls a secretserver.Server with the token in GITHUB_TOKEN.
//
//	client URL          prints the answers of /check, /stream and /socket
//	client URL COUNT    prints the nanoseconds of each of COUNT requests on one connection
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"
)

var header = http.Header{"Authorization": {"Bearer " + os.Getenv("GITHUB_TOKEN")}}

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func openPath(path string) io.ReadCloser {
	request, err := http.NewRequest(http.MethodGet, os.Args[1]+path, http.NoBody) //nolint:gosec // a test gives the URL
	exitOnError(err)
	request.Header = header
	response, err := http.DefaultClient.Do(request) //nolint:gosec // a test gives the URL
	exitOnError(err)
	return response.Body
}

func fetchPath(path string) string {
	body := openPath(path)
	text, err := io.ReadAll(body)
	exitOnError(err)
	exitOnError(body.Close())
	return string(text)
}

func timeRequests(count int) {
	fetchPath("/check") // which connects
	var report strings.Builder
	for range count {
		start := time.Now()
		text := fetchPath("/check")
		fmt.Fprintln(&report, time.Since(start).Nanoseconds())
		if !strings.HasPrefix(text, "authorized") {
			log.Fatal(text)
		}
	}
	fmt.Print(report.String())
}

func main() {
	if len(os.Args) > 2 {
		count, err := strconv.Atoi(os.Args[2])
		exitOnError(err)
		timeRequests(count)
		return
	}
	fmt.Print(fetchPath("/check"))
	lines := bufio.NewScanner(openPath("/stream"))
	for lines.Scan() {
		fmt.Println(lines.Text())
		if lines.Text() == "first" {
			fetchPath("/release")
		}
	}
	exitOnError(lines.Err())

	ctx := context.Background()
	options := &websocket.DialOptions{HTTPHeader: header, CompressionMode: websocket.CompressionContextTakeover}
	conn, _, err := websocket.Dial(ctx, os.Args[1]+"/socket", options) //nolint:bodyclose // the body is the connection
	exitOnError(err)
	exitOnError(conn.Write(ctx, websocket.MessageText, []byte("hello")))
	_, message, err := conn.Read(ctx)
	exitOnError(err)
	fmt.Println(string(message))
}
