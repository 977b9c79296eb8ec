// Command berth-modal makes the modal backend's calls through Modal's SDK, which
// Berth itself does not link. Only Berth runs it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"

	sdk "github.com/modal-labs/modal-client/go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth/berth/internal/backend/modal"
)

func main() {
	code, err := run(context.Background(), os.Args[1:])
	if err != nil {
		code, err = classifyError(err)
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func run(ctx context.Context, args []string) (int, error) {
	if len(args) < 2 || args[0] != modal.Protocol {
		return 0, errors.New("this program is run by berth's modal backend, and must be of the same release")
	}
	client, err := sdk.NewClientWithOptions(&sdk.ClientParams{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return 0, status.Error(codes.Unauthenticated, err.Error())
	}
	defer client.Close()
	if args[1] == "exec" && len(args) == 5 {
		return executeScript(ctx, client, args[2], args[3], args[4])
	}
	var req modal.Request
	if err := json.NewDecoder(os.Stdin).Decode(&req); err != nil {
		return 0, err
	}
	reply, err := handleRequest(ctx, client, args[1], req)
	if err != nil {
		return 0, err
	}
	return 0, json.NewEncoder(os.Stdout).Encode(reply)
}

func classifyError(err error) (int, error) {
	switch s, fromModal := status.FromError(err); {
	case s.Code() == codes.Unauthenticated || s.Code() == codes.PermissionDenied || errors.As(err, new(lookupError)) && !fromModal:
		return modal.ExitUnavailable, fmt.Errorf("%s; set MODAL_TOKEN_ID and MODAL_TOKEN_SECRET, or run `modal token new`", s.Message())
	case s.Code() == codes.Unavailable:
		return modal.ExitUnavailable, fmt.Errorf("cannot reach Modal: %s", s.Message())
	default:
		return 1, errors.New(s.Message())
	}
}
