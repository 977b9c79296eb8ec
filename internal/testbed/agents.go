package testbed

// testbed/agents.sh installs Claude Code and Codex.
func init() { Engines = append(Engines, "agents") }
