package pipeline

import (
	"errors"
	"io"
	"testing"
)

var errFailed = errors.New("failed")

func writeText(output io.Writer) error {
	_, err := io.WriteString(output, "text")
	return err
}

func TestFailedProducerGivesNoEOF(t *testing.T) {
	var readErr error
	err := Run(func(output io.Writer) error { return errors.Join(writeText(output), errFailed) }, func(input io.Reader) error {
		_, readErr = io.ReadAll(input)
		return errors.New("a later failure")
	})
	if !errors.Is(err, errFailed) || !errors.Is(readErr, errFailed) {
		t.Errorf("got the result %v and the read error %v, expected %v for both", err, readErr, errFailed)
	}
}

func TestConsumerThatReadsNothingDecidesTheResult(t *testing.T) {
	for _, expected := range []error{nil, errFailed} {
		if err := Run(writeText, func(io.Reader) error { return expected }); !errors.Is(err, expected) {
			t.Errorf("got %v, expected %v", err, expected)
		}
	}
}
