// Package pipeline connects a function that writes a stream to one that reads it.
package pipeline

import "io"

// Run runs produce and consume concurrently, and returns the error of the one that failed first.
// consume reads EOF only if produce has succeeded. What it leaves unread, such as an archive's padding, is discarded.
func Run(produce func(io.Writer) error, consume func(io.Reader) error) error {
	reader, writer := io.Pipe()
	produceResult := make(chan error, 1)
	go func() {
		err := produce(writer)
		produceResult <- err
		_ = writer.CloseWithError(err)
	}()
	err := consume(reader)
	if err == nil {
		_, _ = io.Copy(io.Discard, reader) // its only error is that of produce
		return <-produceResult
	}
	select {
	case produceErr := <-produceResult:
		if produceErr != nil {
			return produceErr
		}
	default:
		_ = reader.Close()
		<-produceResult //nolint:errcheck // closing the reader has caused it
	}
	return err
}
