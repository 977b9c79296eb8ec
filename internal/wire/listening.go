package wire

// ListPorts returns the TCP ports on which the sandbox's processes listen. Like Activity, it does not count as a use.
const ListPorts Method[None, []ListeningPort] = "ports"

// ListeningPort is berth.Port, which documents it.
type ListeningPort struct {
	Port    int    `json:"port"`
	Address string `json:"address"`
	PID     int    `json:"pid,omitempty"`
	Command string `json:"command,omitempty"`
}
