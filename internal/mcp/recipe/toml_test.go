package recipe

import (
	"strings"
	"testing"
)

func TestTOMLKeepsCommentsAndLayout(t *testing.T) {
	f := File{Path: "config.toml", settings: table{"mode": "safe", "features": table{"shell": false}, "servers": table{"berth": table{"vars": []string{"A"}}}}}
	for name, c := range map[string]struct{ before, expected string }{
		"only a comment": {
			"# mine\n",
			"mode = 'safe'\n\n# mine\n\n[features]\nshell = false\n\n[servers.berth]\nvars = ['A']\n",
		},
		"tables": {
			"# top\nz = \"1\" # why\n\n# about features\n[features] # header\n  \"shell\"=true # was on\n\n[servers.db]\ntext = '''\n[servers.berth]\n'''\n# end",
			"# top\nz = \"1\" # why\nmode = 'safe'\n\n# about features\n[features] # header\n  \"shell\"=false # was on\n\n[servers.db]\ntext = '''\n[servers.berth]\n'''\n# end\n\n[servers.berth]\nvars = ['A']\n",
		},
		"comments in a list": {
			"mode = 'safe'\nfeatures.shell = false\n[servers.berth]\nvars = [ # one\n  # two\n  'B', # three\n] # four\n",
			"mode = 'safe'\nfeatures.shell = false\n[servers.berth]\n# one\n# two\n# three\nvars = ['B', 'A'] # four\n",
		},
		"dotted keys and inline tables": {
			"mode = 'safe'\nfeatures.web = true # a\n[servers]\nberth = { env = { X = '1' } } # b\n",
			"mode = 'safe'\nfeatures.web = true # a\nfeatures.shell = false\n[servers]\nberth = {env = {X = '1'}, vars = ['A']} # b\n",
		},
		"empty and deeper tables": {
			"mode = 'x'\n[features]\n[servers.berth.env]\nX = '1'\n",
			"mode = 'safe'\n[features]\nshell = false\n[servers.berth.env]\nX = '1'\n\n[servers.berth]\nvars = ['A']\n",
		},
	} {
		for _, newline := range []string{"\n", "\r\n"} {
			before, expected := strings.ReplaceAll(c.before, "\n", newline), strings.ReplaceAll(c.expected, "\n", newline)
			if got, err := f.mergeIntoText([]byte(before)); string(got) != expected {
				t.Errorf("%s: got %v and\n%s\nwant\n%s", name, err, got, expected)
			}
		}
	}
	if got, err := f.mergeIntoText([]byte("[[features]]\na = 1\n")); err == nil {
		t.Errorf("a list of tables became\n%s", got)
	}
}
