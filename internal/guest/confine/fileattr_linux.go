package confine

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/guest/fileattr"
	"github.com/berth/berth/internal/wire"
)

// unchangedID is the -1 with which a chown keeps the owner or the group.
const unchangedID = 1<<32 - 1

// loadJailFilter applies the jail's rules to this thread, and reports whether it has left a listener for the guest.
func loadJailFilter(jail wire.Jail) (hasListener bool, err error) {
	rules := slices.Concat(buildRules(jail.HostRoot), buildSingleIDRules(jail), buildUnmappedOwnerRules(jail), buildSupervisedRules(jail))
	preferredRules := superviseFileAttributes(jail, rules)
	err = loadFilter(preferredRules)
	if errors.Is(err, unix.EBUSY) { // this process is under another listener, such as WSL's
		return slices.ContainsFunc(rules, isSupervised), loadFilter(rules)
	}
	return slices.ContainsFunc(preferredRules, isSupervised), err
}

func isSupervised(r rule) bool { return r.errno == supervised }

// superviseFileAttributes returns a copy of rules in which an image's calls go to the handlers of package fileattr.
func superviseFileAttributes(jail wire.Jail, rules []rule) []rule {
	rules = slices.Clone(rules)
	if jail.Image == nil {
		return rules
	}
	for index, r := range rules {
		if slices.Contains(fileattr.SetuidSyscalls, r.call) {
			rules[index].errno = supervised
		}
	}
	if !jail.Image.HasProject || jail.Image.SingleID {
		return rules
	}
	for _, call := range fileattr.ChownSyscalls {
		uidArgument := getUIDArgument(call)
		rules = append(rules, rule{call, supervised, []condition{{argument: uidArgument}, {argument: uidArgument, value: unchangedID}}})
	}
	return rules
}

// buildUnmappedOwnerRules returns the rules by which a chown to a user or group above 65535 succeeds with no effect.
// It would fail with EINVAL, and so would root's tar on the many released archives that have such ids.
func buildUnmappedOwnerRules(jail wire.Jail) (rules []rule) {
	if jail.Image == nil || jail.Image.SingleID {
		return nil
	}
	const unmappedIDBits = 0xffff0000
	for _, call := range fileattr.ChownSyscalls {
		for _, argument := range []uint32{getUIDArgument(call), getUIDArgument(call) + 1} {
			isUnmapped := []condition{{argument: argument, bits: unmappedIDBits}, {argument: argument, value: unchangedID}}
			rules = append(rules, rule{call: call, conditions: isUnmapped})
		}
	}
	return rules
}

// getUIDArgument returns the index of the uid among the arguments of one of fileattr.ChownSyscalls. The gid follows it.
func getUIDArgument(call uint32) uint32 {
	if call == unix.SYS_FCHOWNAT {
		return 2
	}
	return 1
}
