package dockerfile

import (
	"slices"
	"strings"

	"github.com/berth/berth/internal/wire"
)

// variables holds NAME=value pairs in the order of their first assignment. It implements shell.EnvGetter.
type variables []string

func (v *variables) findIndex(name string) int {
	prefix := name + "="
	return slices.IndexFunc(*v, func(pair string) bool { return strings.HasPrefix(pair, prefix) })
}

// checkCapacity fails if addedCount further variables would exceed the limit, which bounds the time of findIndex.
func (v *variables) checkCapacity(addedCount int) error {
	return wire.CheckLimit("the environment", len(*v)+addedCount, wire.MaxListLength, "variables")
}

// Get returns the value of name.
func (v *variables) Get(name string) (value string, isSet bool) {
	index := v.findIndex(name)
	if index < 0 {
		return "", false
	}
	return (*v)[index][len(name)+1:], true
}

// Keys returns the names.
func (v *variables) Keys() []string {
	names := make([]string, len(*v))
	for index, pair := range *v {
		names[index], _, _ = strings.Cut(pair, "=")
	}
	return names
}

func (v *variables) set(name, value string) {
	if index := v.findIndex(name); index >= 0 {
		(*v)[index] = name + "=" + value
	} else {
		*v = append(*v, name+"="+value)
	}
}
