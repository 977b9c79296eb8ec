package control

import "github.com/berth/berth/internal/egress/policy"

// Rules say what one sandbox may reach, and which hosts get its secrets.
type Rules struct {
	Open      bool              `json:"open,omitempty"`
	Allow     []string          `json:"allow,omitempty"`
	Overrides []policy.Override `json:"overrides,omitempty"`
	// Injection is nil for a sandbox without secrets.
	Injection *Injection `json:"injection,omitempty"`
}

// ParsePolicy returns the policy that the rules describe.
func (r Rules) ParsePolicy() (policy.Policy, error) {
	base, err := policy.New(r.Open, r.Allow)
	if err != nil {
		return policy.Policy{}, err
	}
	return base.WithOverrides(r.Overrides)
}

// Injection is what the egress program needs to inject a sandbox's secrets, except their values.
type Injection struct {
	// Hosts maps each secret's name to its allowlist entries.
	Hosts map[string][]string `json:"hosts"`
	// Authority is the certificate and key of the sandbox's certificate authority, in PEM.
	Authority []byte `json:"authority"`
	// ExtraRoots verify servers in addition to the system's roots, and are in PEM.
	ExtraRoots string `json:"extra_roots,omitempty"`
	// DotenvPath, if set, is the file that supplies each value which no caller's environment has.
	DotenvPath string `json:"dotenv_path,omitempty"`
}

// Value is the value of an injected secret.
type Value struct {
	Data []byte `json:"data"`
	// IsFromDotenv means that a change to Injection.DotenvPath replaces it.
	IsFromDotenv bool `json:"from_dotenv,omitempty"`
}
