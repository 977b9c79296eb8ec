package wire

const (
	// Freeze is Hold, and also stops every process. They stay stopped after the connection ends, until Thaw, Hello or any use.
	Freeze Method[None, None] = "freeze"
	// Thaw continues the processes that Freeze stopped, once the sandbox is not held.
	Thaw Method[None, None] = "thaw"
)
