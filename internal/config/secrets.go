package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/wire"
)

// The limits of one source of settings, such as config.yaml or a sandbox's options.
const (
	maxSecretCount     = 100
	maxSecretHostCount = 100
)

// bindSecretHosts binds a map from a variable's name to its hosts. In a sandbox's own settings, a name with no host is removed.
func bindSecretHosts(field *map[string][]string) value {
	return value{listMapShape, func(in input) ([]error, error) {
		if err := wire.CheckLimit("the map", len(in.pairs), maxSecretCount, "secrets"); err != nil {
			return nil, err
		}
		secrets := map[string][]string{}
		if in.extend {
			maps.Copy(secrets, *field)
		}
		for _, name := range slices.Sorted(maps.Keys(in.pairs)) {
			if err := CheckVariableName(name); err != nil {
				return nil, err
			}
			hosts := strings.FieldsFunc(in.pairs[name], func(c rune) bool { return c == ',' || c == ' ' })
			if err := wire.CheckLimit(name, len(hosts), maxSecretHostCount, "hosts"); err != nil {
				return nil, err
			}
			if strings.Contains(in.pairs[name], "://") {
				return nil, fmt.Errorf("%s needs hosts, not URLs, such as api.example.com or api.example.com:443", name)
			}
			// The error of an entry would quote it, and it may be the secret's value, written here by mistake.
			if _, err := policy.ExpandEntries(hosts); err != nil || len(hosts) == 0 && !in.extend {
				return nil, fmt.Errorf("%s needs a list of hosts, such as api.example.com, *.example.com:443 or set:github; "+
					"its value belongs in the environment or in .env", name)
			}
			secrets[name] = hosts
			if len(hosts) == 0 {
				delete(secrets, name)
			}
		}
		*field = secrets
		return nil, nil
	}, func() any {
		secrets := map[string][]string{}
		maps.Copy(secrets, *field)
		return secrets
	}}
}

// joinedList is a JSON string, or a list of strings joined with commas.
type joinedList string

func (j *joinedList) UnmarshalJSON(data []byte) error {
	var items []string
	if json.Unmarshal(data, &items) != nil {
		return json.Unmarshal(data, (*string)(j))
	}
	*j = joinedList(strings.Join(items, ","))
	return nil
}

// parseListMap reads the JSON of a value that has listMapShape.
func parseListMap(text string) (input, error) {
	var lists map[string]joinedList
	if json.Unmarshal([]byte(text), &lists) != nil {
		return input{}, errors.New(`must be a map of lists in JSON, such as {"NAME": ["a", "b"]}`)
	}
	in := input{pairs: map[string]string{}}
	for name, list := range lists {
		in.pairs[name] = string(list)
	}
	return in, nil
}
