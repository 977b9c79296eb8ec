package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

// ttlValue is a duration flag that also takes never, which is berth.NoTTL, as is 0.
type ttlValue time.Duration

func (t *ttlValue) Type() string { return "duration" }

func (t *ttlValue) String() string { return (*duration)(t).String() }

func (t *ttlValue) Set(text string) error {
	parsed, isValid := parseDuration(text)
	if !isValid && text != "never" {
		return errors.New("must be a duration such as 30s, 5m or 7d, or never")
	}
	if parsed == 0 {
		parsed = berth.NoTTL
	}
	*t = ttlValue(parsed)
	return nil
}

// metadataFlags are the flags of create, fork and update that set labels and a TTL.
type metadataFlags struct {
	labelPairs []string
	ttl        time.Duration
	onExpiry   string
	autoResume bool
}

func addMetadataFlags(cmd *cobra.Command) *metadataFlags {
	metadata := &metadataFlags{}
	flags := cmd.Flags()
	flags.StringArrayVar(&metadata.labelPairs, "label", nil, "set the label `KEY=VALUE`; may be repeated")
	flags.Var((*ttlValue)(&metadata.ttl), "ttl", "remove the sandbox with its files after this long, or never")
	flags.StringVar(&metadata.onExpiry, "on-expiry", "", "the `action` at the TTL: remove, the default, or pause")
	flags.BoolVar(&metadata.autoResume, "auto-resume", false, "let a call resume the sandbox when it is paused")
	return metadata
}

func (m *metadataFlags) applyToOptions(options *berth.Options) (err error) {
	options.TTL = m.ttl
	options.OnExpiry = m.onExpiry
	options.AutoResume = m.autoResume
	options.Labels, err = manager.ParseLabels(m.labelPairs)
	return err
}

func (m *metadataFlags) applyToFork(options *berth.ForkOptions) (err error) {
	options.TTL = m.ttl
	options.OnExpiry = m.onExpiry
	options.AutoResume = m.autoResume
	options.Labels, err = manager.ParseLabels(m.labelPairs)
	return err
}
