package projectcopy

import (
	"strings"

	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/hostgit"
)

// A sandbox cannot reach the host's repository. So the remote origin of a Checkout is a bare repository inside its
// git directory, which has the host's branches and borrows the Checkout's objects. Fetches and pulls from it work.
const (
	// originPrefix is where a Checkout has the host's branches.
	originPrefix = "refs/remotes/origin/"
	// originDir is relative to the git directory.
	originDir = workspace.OriginDirName + "/"
	// originConfig rejects a push, whose commits would count as saved once a remote-tracking branch had them.
	// Its URL is relative, since a handover may move the workspace.
	originConfig = `[remote "origin"]
	url = .git/` + originDir + `
	fetch = +refs/heads/*:` + originPrefix + `*
	receivepack = "echo 'berth: origin is read-only, and no push is needed: the branch of this task is fetched when its run ends' >&2; false"
`
)

// addOrigin adds the remote origin. Its branches are the remote-tracking ones among refs, and its HEAD is headRef.
func (t gitTexts) addOrigin(refs map[string]string, headRef string) {
	const sha256Length = 64
	config := "[core]\n\tbare = true\n"
	branches := map[string]string{}
	isSHA256 := false
	for name, id := range refs {
		if branch, isBranch := strings.CutPrefix(name, originPrefix); isBranch && branch != "HEAD" {
			branches[hostgit.BranchPrefix+branch] = id
			isSHA256 = len(id) == sha256Length
		}
	}
	if isSHA256 {
		config += "\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n"
	}
	t[originDir+"config"] = config
	t[originDir+"HEAD"] = hostgit.Head{Ref: headRef}.Format()
	t[originDir+"packed-refs"] = formatPackedRefs(branches)
	t[originDir+"refs/.keep"] = "" // git requires the directory
	t[originDir+"objects/info/alternates"] = "../../objects\n"
}
