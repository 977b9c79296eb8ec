package policy

import "slices"

// EveryTarget is the entry that matches every name and address, if a restriction has it.
const EveryTarget = "0.0.0.0/0"

// NewRestriction returns the overrides that deny deniedEntries except for exceptedEntries. They allow nothing that the policy does not.
func NewRestriction(deniedEntries, exceptedEntries []string) ([]Override, error) {
	denied, err := ExpandEntries(deniedEntries)
	if err != nil {
		return nil, err
	}
	excepted, err := ExpandEntries(exceptedEntries)
	if err != nil || len(denied) == 0 {
		return nil, err
	}
	var restriction []Override
	for _, entry := range denied {
		restriction = append(restriction, Override{Entry: entry, IsDenied: true, IsRestriction: true})
	}
	for _, entry := range excepted {
		restriction = append(restriction, Override{Entry: entry, IsRestriction: true})
	}
	return restriction, nil
}

// ReplaceRestriction returns a new list of restriction and then the other overrides, which therefore take precedence.
func ReplaceRestriction(overrides, restriction []Override) []Override {
	others := slices.DeleteFunc(slices.Clone(overrides), func(override Override) bool { return override.IsRestriction })
	return slices.Concat(restriction, others)
}
