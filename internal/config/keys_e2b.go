package config

// E2B holds the keys of the e2b block, which apply to the E2B API of `berth serve`.
type E2B struct {
	BaseImage        string
	InterpreterImage string
}

func (c *Config) listE2BKeys() []Key {
	return []Key{
		{Name: "e2b.base_image", value: bindArgument(&c.E2B.BaseImage),
			Doc: "The image of E2B's template `base`. Unset means one that Berth builds at its first use."},
		{Name: "e2b.interpreter_image", value: bindArgument(&c.E2B.InterpreterImage),
			Doc: "The same for the template `code-interpreter-v1`."},
	}
}
