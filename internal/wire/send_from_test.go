package wire

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

const checksum Method[None, []byte] = "checksum"

// startChecksumOverPipes starts a call that returns the digest of its data, and opens a file with content.
func startChecksumOverPipes(t *testing.T, content []byte) (Call[[]byte], *os.File) {
	t.Helper()
	handlers := Handlers{}
	checksum.Handle(handlers, func(_ context.Context, _ None, stream *Stream) ([]byte, error) {
		digest := sha256.New()
		_, err := io.Copy(digest, stream)
		return digest.Sum(nil), err
	})
	serverReader, clientWriter, inputErr := os.Pipe()
	clientReader, serverWriter, outputErr := os.Pipe()
	path := filepath.Join(t.TempDir(), "source")
	writeErr := os.WriteFile(path, content, 0o600)
	file, openErr := os.OpenFile(path, os.O_RDWR, 0)
	if err := errors.Join(inputErr, outputErr, writeErr, openErr); err != nil {
		t.Fatal(err)
	}
	server := NewServer(&PipePair{Reader: serverReader, Writer: serverWriter}, func() Handlers { return handlers })
	client := NewClient(&PipePair{Reader: clientReader, Writer: clientWriter})
	t.Cleanup(func() { _ = errors.Join(client.Close(), server.Close(), file.Close()) })
	call, err := checksum.Start(client, None{})
	if err != nil {
		t.Fatal(err)
	}
	return call, file
}

func TestSendFromSendsFileFromItsOffset(t *testing.T) {
	content := make([]byte, maxWindow+MaxData+17)
	_, _ = rand.Read(content)
	call, file := startChecksumOverPipes(t, content)
	const offset = 5
	_, seekErr := file.Seek(offset, io.SeekStart)
	sentBytes := 0
	sendErr := call.SendFrom(file, func(size int) { sentBytes += size })
	if err := errors.Join(seekErr, sendErr, call.CloseWrite()); err != nil {
		t.Fatal(err)
	}
	expected := sha256.Sum256(content[offset:])
	if digest, err := call.Result(); err != nil || !bytes.Equal(digest, expected[:]) || sentBytes != len(content)-offset {
		t.Errorf("sent %d bytes with digest %x and error %v, expected %d with %x", sentBytes, digest, err, len(content)-offset, expected)
	}
}

// A file in /proc has size 0, so its offset is past its size after the first read.
func TestSendFromAcceptsOffsetPastFileSize(t *testing.T) {
	call, file := startChecksumOverPipes(t, nil)
	_, seekErr := file.Seek(5, io.SeekStart)
	if err := errors.Join(seekErr, call.SendFrom(file, nil), call.CloseWrite()); err != nil {
		t.Fatal(err)
	}
	expected := sha256.Sum256(nil)
	if digest, err := call.Result(); err != nil || !bytes.Equal(digest, expected[:]) {
		t.Errorf("the digest is %x with error %v, expected %x", digest, err, expected)
	}
}

func TestFileThatShrinksInsideFrameFailsOnlyItsCall(t *testing.T) {
	call, file := startChecksumOverPipes(t, make([]byte, MaxData/2))
	if err := call.sendSpliced(file, getSpliceSource(file), make([]byte, MaxData)); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("the error is %v, expected %v", err, io.ErrUnexpectedEOF)
	}
	if _, err := checksum.Stream(t.Context(), call.Conn(), None{}, IO{Stdin: bytes.NewReader(nil)}); err != nil {
		t.Errorf("the next call failed: %v", err)
	}
}
