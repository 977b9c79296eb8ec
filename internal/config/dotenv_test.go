package config

import (
	"strings"
	"testing"
)

func TestDotenvKeepsValuesAsTyped(t *testing.T) {
	t.Setenv("OUTER", "outer")
	for text, expected := range map[string]string{
		"V=caf\xe9":                        "caf\xe9",
		"V=\"caf\xe9\\\xe9\"":              "caf\xe9\\\xe9",
		`V="say \"hi\""`:                   `say "hi"`,
		`V="C:\dir\x\\"`:                   `C:\dir\x\`,
		`V=C:\new\table`:                   `C:\new\table`,
		`V='a\'`:                           `a\`,
		`V="a\nb\$c\${OUTER}"`:             "a\nb$c${OUTER}",
		"V='a\n# b ${OUTER}' # c":          "a\n# b ${OUTER}",
		"V= # none":                        "",
		"V=\nW='w'":                        "",
		"V=#a#b #c #d":                     "#a#b",
		"# V=no\n\u00a0export V = a:b=c ":  "a:b=c",
		"V: yaml":                          "yaml",
		"low=1\nV=${low}${OUTER}${UNSET_}": "1outer",
		"V=${UNSET_:-else} ${OUTER:-else}": "else outer",
		"V=$OUTER ${ ${a b} $(c)":          "$OUTER ${ ${a b} $(c)",
	} {
		c, err := loadConfig(t, "", text)
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got, set := c.Lookup("V"); got != expected || !set {
			t.Errorf("%q: got %q, expected %q", text, got, expected)
		}
	}
}

func TestDotenvRefusesByLine(t *testing.T) {
	for text, expected := range map[string]string{
		"A=1\nV='it\\'s'":  ".env:2: expected",
		"\nV=\"a\" b":      ".env:2: expected",
		"V=\"a\\":          ".env:1: expected",
		"two words=1":      ".env:1: expected",
		"=1":               ".env:1: expected",
		"A=1\r\nB # c = d": ".env:2: expected",
		"A=1\n" + strings.Repeat("A=${A}${A}\n", 60): "expand to over 4 MiB",
	} {
		if _, err := loadConfig(t, "", text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.40q: got %v, expected %s", text, err, expected)
		}
	}
}
