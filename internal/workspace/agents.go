package workspace

import (
	"bytes"
	"path/filepath"
	"strconv"
	"strings"
)

// protectedFileFilter makes git take a file's content from the index. Git cannot replace a file that is a mount
// point, so without it a commit after a switch of branches would revert that file.
const protectedFileFilter = "[filter \"berth-protected\"]\n\tclean = git cat-file blob :%f 2>/dev/null || cat\n"

// guardAgentSettings guards what, in a project, keeps an agent inside the sandbox: the
// files of `berth mcp install`. The agent reads them on the host, so a sandbox
// that could write them could turn the agent's own shell back on, or plant a hook.
func (p *planner) guardAgentSettings() error {
	for _, agent := range []struct {
		servers  string
		settings []string
	}{
		{".mcp.json", []string{".mcp.json", ".claude"}},
		{".codex/config.toml", []string{".codex"}},
	} {
		p.watchContent(filepath.Join(p.Project, agent.servers))
		if !bytes.Contains(readRegularFile(p.projectRoot, agent.servers), []byte("berth")) { // TOML has many ways to write one key
			continue
		}
		for _, name := range agent.settings {
			path := filepath.Join(p.Project, name)
			switch info, err := p.projectRoot.Lstat(name); {
			case err != nil:
				p.watchInode(path)
			case info.IsDir():
				if err := p.guardWithCopy(name); err != nil {
					return err
				}
			case info.Mode().IsRegular():
				p.addGuard(path, path, true)
				p.attributes += strconv.Quote(strings.TrimPrefix(path, p.getWorkTree())) + " filter=berth-protected\n"
			}
		}
	}
	return nil
}
