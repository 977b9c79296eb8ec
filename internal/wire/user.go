package wire

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"unicode"
)

// UsersDir holds the shells, jobs and fallback homes of the users other than the sandbox's own.
// It is in the root file system, because the sandbox's own user owns the persistent directories.
const UsersDir = "/var/lib/berth-users"

const (
	// userSeparator precedes the user in a call's method name. An older guest rejects such a name as unknown.
	userSeparator = "@"
	maxUserLength = 128
)

// WithUser returns the method that runs as user, which must satisfy ValidateUser. An empty user is the sandbox's own.
func (m Method[Req, Res]) WithUser(user string) Method[Req, Res] {
	if user == "" {
		return m
	}
	return m + Method[Req, Res](userSeparator+user)
}

// CheckUser is ValidateUser for the argument of WithUser.
func (m Method[Req, Res]) CheckUser() error {
	_, user, _ := strings.Cut(string(m), userSeparator)
	return ValidateUser(user)
}

// User returns the user that the caller passed to WithUser.
func (s *Stream) User() string { return s.user }

// ValidateUser accepts an empty text, and a name or id with an optional :group.
func ValidateUser(user string) error {
	name, group, hasGroup := strings.Cut(user, ":")
	isInvalidRune := func(c rune) bool { return unicode.IsSpace(c) || unicode.IsControl(c) || c == ':' }
	if user != "" && (name == "" || hasGroup && group == "" || len(user) > maxUserLength || strings.ContainsFunc(name+group, isInvalidRune)) {
		return Errorf(Invalid, "user %.80q must be NAME or UID, with an optional :GROUP or :GID, in at most %d bytes", user, maxUserLength)
	}
	return nil
}

// Forward answers a call by making it on target. It relays data in both directions, and cancellation.
func (s *Stream) Forward(target *Conn, method string, request json.RawMessage) (json.RawMessage, error) {
	call, err := Method[json.RawMessage, json.RawMessage](method).Start(target, request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = call.Close() }()
	defer context.AfterFunc(s.ctx, call.Cancel)()
	go func() {
		if err := copyChannels(call.Stream, s); err != nil {
			if s.ctx.Err() != nil { // the caller has left; otherwise target has ended the call, and its result is due
				_ = call.Close()
			}
			return
		}
		_ = call.CloseWrite() // fails only if the connection has, which Result reports
	}()
	if err := copyChannels(s, call.Stream); err != nil {
		return nil, err
	}
	return call.Result()
}

// copyChannels sends the data of source to destination until source has no more.
func copyChannels(destination, source *Stream) error {
	for {
		channel, data, err := source.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = destination.Send(channel, data)
		}
		if err != nil {
			return err
		}
	}
}
