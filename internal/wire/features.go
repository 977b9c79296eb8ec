package wire

import (
	"context"
	"slices"
)

// Feature names a request field that an older guest would ignore. A sandbox keeps its
// guest until it stops, so a host may meet any earlier version. A new method needs no
// feature, since a guest rejects a method that it does not know.
type Feature string

// FeatureInherited is BootRequest.Inherited.
const FeatureInherited Feature = "inherited"

// FeatureRestart is JobStartRequest.Restart.
const FeatureRestart Feature = "restart"

// FeatureJobProgram is JobStartRequest.Args, Tag, Size, Ephemeral, WaitForOutput and KeepDescendants.
const FeatureJobProgram Feature = "job_program"

// FeatureCommandEnv is ExecRequest.Env, TerminalRequest.Env and the Env of JobAttachRequest.Start.
const FeatureCommandEnv Feature = "command_env"

// Features are those of this version's guest.
var Features = []Feature{FeatureInherited, FeatureRestart, FeatureJobProgram, FeatureCommandEnv, FeatureMultiplex}

// featureUser is a request that, with some values, needs features of the guest.
type featureUser interface{ listRequiredFeatures() []Feature }

func (r BootRequest) listRequiredFeatures() []Feature {
	if r.Inherited == (Inherited{}) {
		return nil
	}
	return []Feature{FeatureInherited}
}

func (r JobStartRequest) listRequiredFeatures() (features []Feature) {
	if r.Restart {
		features = append(features, FeatureRestart)
	}
	if len(r.Args) > 0 || r.Tag != "" || r.Size != nil || r.Ephemeral || r.WaitForOutput || r.KeepDescendants {
		features = append(features, FeatureJobProgram)
	}
	return features
}

func (r ExecRequest) listRequiredFeatures() []Feature { return listEnvFeatures(r.Env) }

func (r TerminalRequest) listRequiredFeatures() []Feature { return listEnvFeatures(r.Env) }

func (r JobAttachRequest) listRequiredFeatures() []Feature {
	if r.Start == nil {
		return nil
	}
	return listEnvFeatures(r.Start.Env)
}

func listEnvFeatures(env []Variable) []Feature {
	if len(env) == 0 {
		return nil
	}
	return []Feature{FeatureCommandEnv}
}

// Handshake calls Hello, and remembers the guest's features for the connection's later calls.
func (c *Conn) Handshake(ctx context.Context, request HelloRequest) (HelloResult, error) {
	guest, err := Hello.Call(ctx, c, request)
	if err == nil {
		c.guestFeatures.Store(&guest.Features)
	}
	return guest, err
}

// checkFeatures rejects a request that the guest would only partly understand.
func (c *Conn) checkFeatures(request any) error {
	user, usesFeatures := request.(featureUser)
	available := c.guestFeatures.Load()
	if !usesFeatures || available == nil {
		return nil
	}
	for _, feature := range user.listRequiredFeatures() {
		if !slices.Contains(*available, feature) {
			return newOldGuestError(string(feature))
		}
	}
	return nil
}

func newOldGuestError(methodOrFeature string) error {
	return Errorf(Unsupported,
		"the sandbox's guest is too old for %.40q; run `berth stop`, and the next call starts a current one", methodOrFeature)
}
