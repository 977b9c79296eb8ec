package docker

import (
	"strings"
	"testing"
)

func TestSplitAnonymous(t *testing.T) {
	const kept = "-v /host:/bound --mount type=tmpfs --mount type=volume,source=n,target=/named -e A=/x"
	rest, targets := splitAnonymousVolumes(strings.Fields("-v /a --volume=/b/ --mount type=volume,target=/c --mount=dst=/d " + kept))
	if strings.Join(rest, " ") != kept || strings.Join(targets, " ") != "/a /b /c /d" {
		t.Errorf("got %q and %q", rest, targets)
	}
}
