package native

import (
	"context"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/wire"
)

// resolverFile is /etc/resolv.conf. Without the redirect its address has no route, so a lookup fails at once.
const resolverFile = "nameserver " + wire.ResolverAddress + "\n"

// describeRedirect has a guest try the redirect in namespaces of its own, and adds the result to health.
func (b *Backend) describeRedirect(ctx context.Context, health *backend.Health) {
	binary, err := b.GetBinaryPath(ctx)
	if err == nil {
		err = runTrial(ctx, binary, wire.Launch{Jail: &wire.Jail{}, Redirect: true})
	}
	if err == nil {
		health.Details = append(health.Details, "redirects TCP and DNS to the proxy")
		return
	}
	health.Problems = append(health.Problems, backend.Problem{
		What: "only programs that read the proxy variables have a network, because this kernel cannot redirect connections: " + err.Error(),
		Fix:  "run `sudo modprobe -a nft_chain_nat nft_redir nft_log nfnetlink_log`, and then `berth stop`",
	})
}
