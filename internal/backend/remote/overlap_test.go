package remote_test

import (
	"testing"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/remote"
	"github.com/berth/berth/internal/config"
)

func TestCopiesStayClearOfPersistentFiles(t *testing.T) {
	for target, allowed := range map[string]bool{
		"/": false, "/workspace": false, "/mnt": false, "/mnt/claim": false, "/mnt/claim/inner": false,
		"/workspace/data": true, "/work": true, "/mnt/claims": true,
	} {
		spec := backend.Spec{Volumes: []config.Volume{{Source: "claim", Target: "/mnt/claim"}, {Source: "/source", Target: target, ReadOnly: true}}}
		if err := remote.CheckCopies(spec, "kubernetes"); (err == nil) != allowed {
			t.Errorf("a copy at %s: got %v, expected allowed to be %v", target, err, allowed)
		}
	}
}
