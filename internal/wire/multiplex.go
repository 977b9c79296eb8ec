package wire

import (
	"context"
	"io"
)

// Multiplex carries a whole connection as the data of one call, so that many clients can share one transport. The guest treats it
// as any other connection of the same peer, and ends it when the call ends. The call does not count as a use of the sandbox.
const Multiplex Method[None, None] = "multiplex"

// FeatureMultiplex is Multiplex. A host must know of it before it starts a process to make the call.
const FeatureMultiplex Feature = "multiplex"

// HandleMultiplex answers Multiplex. The calls that it carries get the handlers of the connection that carries it.
func HandleMultiplex(handlers Handlers) {
	Multiplex.Handle(handlers, func(_ context.Context, _ None, stream *Stream) (None, error) {
		<-NewServer(multiplexedTransport{stream}, stream.conn.handlers).Done()
		return None{}, nil
	})
}

type multiplexedTransport struct{ *Stream }

// Close leaves it to the handler to end the call.
func (multiplexedTransport) Close() error { return nil }

// Transport returns the byte stream that carries the connection. For one in a Multiplex call, that is the outer connection's.
func (c *Conn) Transport() io.ReadWriteCloser {
	if transport, isMultiplexed := c.transport.(multiplexedTransport); isMultiplexed {
		return transport.conn.Transport()
	}
	return c.transport
}
