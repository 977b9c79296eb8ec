package berth

import "context"

// Port is a TCP port on which a process of the sandbox listens.
type Port struct {
	Port int `json:"port"`
	// Address is the one that the socket is bound to, such as 127.0.0.1 or 0.0.0.0.
	Address string `json:"address"`
	// PID is as the sandbox sees it, and Command is the process's name. Both are omitted for a process of another user.
	PID     int    `json:"pid,omitempty"`
	Command string `json:"command,omitempty"`
}

// ListPorts returns the listening ports in order, each once. It does not start the sandbox, nor keep it from being idle.
func (s *Sandbox) ListPorts(ctx context.Context) ([]Port, error) {
	listeners, err := s.client.Inspector().ListPorts(ctx)
	ports := make([]Port, len(listeners))
	for index, listener := range listeners {
		ports[index] = Port(listener)
	}
	return ports, err
}
