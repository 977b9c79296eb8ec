package berth

import (
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// convertVariables returns the variables of one command, job or terminal. Those whose names look secret are masked.
func convertVariables(env map[string]string) (variables []wire.Variable, err error) {
	if err := wire.CheckVariables("env", env); err != nil {
		return nil, err
	}
	for name, value := range env {
		variables = append(variables, wire.Variable{Name: name, Value: []byte(value), Masked: secret.IsSecretName(name)})
	}
	return variables, nil
}
