package guest

import (
	"encoding/json"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/netconfig"
	"github.com/berth/berth/internal/wire"
)

// redirectJail installs the redirect, and returns the arguments that give its descriptors to the guest after an exec.
func redirectJail() (args []string, err error) {
	descriptors, err := netconfig.RedirectJail()
	for _, descriptor := range descriptors {
		_, _ = unix.FcntlInt(uintptr(descriptor), unix.F_SETFD, 0) // which cannot fail
		args = append(args, "--redirect-descriptor", strconv.Itoa(descriptor))
	}
	return args, err
}

// addRedirectDescriptor takes over a descriptor from redirectJail, and keeps it from commands.
func (o *Options) addRedirectDescriptor(text string) error {
	descriptor, err := strconv.Atoi(text)
	if err != nil {
		return err
	}
	unix.CloseOnExec(descriptor)
	o.Network.Descriptors = append(o.Network.Descriptors, descriptor)
	return nil
}

func parseNetworkSetup(text string) (setup wire.NetworkSetup, err error) {
	if err := json.Unmarshal([]byte(text), &setup); err != nil {
		return setup, fmt.Errorf("parse the network setup: %w", err)
	}
	return setup, nil
}

// configureNetwork applies the JSON of a wire.NetworkSetup to the guest's container.
func (o *Options) configureNetwork(text string) error {
	setup, err := parseNetworkSetup(text)
	if err != nil {
		return err
	}
	o.Network, err = netconfig.ConfigureContainer(setup)
	return err
}

// filterOtherContainer is `berth-guest filter SETUP`, in a helper that shares the sandbox's PID namespace.
func filterOtherContainer(text string) error {
	setup, err := parseNetworkSetup(text)
	if err != nil {
		return err
	}
	return netconfig.FilterOtherContainer(setup)
}
