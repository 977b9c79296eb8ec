package config

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"unicode/utf16"
)

func loadConfig(t *testing.T, yaml, dotenv string) (*Config, error) {
	t.Helper()
	home := Home{t.TempDir(), DefaultProfile}
	if err := errors.Join(os.WriteFile(home.ConfigPath(), []byte(yaml), 0o600), os.WriteFile(home.DotenvPath(), []byte(dotenv), 0o600)); err != nil {
		t.Fatal(err)
	}
	return Load(home)
}

func valueOf(t *testing.T, c *Config, name string) string {
	t.Helper()
	k, err := c.Key(name)
	if err != nil {
		t.Fatal(err)
	}
	text, _ := json.Marshal(k.Value())
	return string(text)
}

func asUTF16(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func TestEveryDefaultIsValid(t *testing.T) {
	for _, k := range LoadDefaults(Home{}).Keys() {
		if _, err := k.value.set(input{scalar: k.Default}); k.Default != "" && err != nil || k.Doc == "" {
			t.Errorf("%s: %v, with doc %q", k.Name, err, k.Doc)
		}
	}
}

func TestPrecedence(t *testing.T) {
	t.Setenv("TERMINAL_CONTAINER_CPU", "4")
	t.Setenv("TERMINAL_CONTAINER_PIDS", "4")
	t.Setenv("TERMINAL_ENV", "docker")
	c, err := loadConfig(t, "terminal:\n  timeout: 3\n  container_cpu: 3\n  container_memory: 5120\n  docker_env: {A: a, B: b}\n",
		"TERMINAL_TIMEOUT=2\nTERMINAL_LIFETIME_SECONDS=2\n")
	if err != nil {
		t.Fatal(err)
	}
	flagged, err := c.With(FromFlag, map[string]string{KeyPIDs: "5", KeyEnv: `{"B": "flag"}`})
	if err != nil {
		t.Fatal(err)
	}
	for name, expected := range map[string]string{
		"container_disk": "51200 default", "lifetime_seconds": "2 /.env TERMINAL_LIFETIME_SECONDS", "timeout": "3 /config.yaml:2",
		"container_cpu": "4 environment TERMINAL_CONTAINER_CPU", "backend": `"docker" environment TERMINAL_ENV`,
		"container_pids": "5 flag", "docker_env": `{"A":"a","B":"flag"} flag`,
	} {
		if got := valueOf(t, flagged, name) + " " + strings.TrimPrefix(flagged.Source("terminal."+name).String(), c.Root); got != expected {
			t.Errorf("%s is %s, expected %s", name, got, expected)
		}
	}
	if c.Terminal.Env["B"] != "b" || c.IsSet(KeyMemory) || !c.IsSet(KeyCPU) {
		t.Errorf("docker_env is %v, memory set %v, cpu set %v", c.Terminal.Env, c.IsSet(KeyMemory), c.IsSet(KeyCPU))
	}
}

func TestFileEncodingsAndLineEndings(t *testing.T) {
	for _, c := range []struct{ yaml, key, expected string }{
		{"\ufeffterminal:\r\n  timeout: 7\r\n", "timeout", "7"},
		{asUTF16("terminal:\r\n  cwd: /é\r\n"), "cwd", `"/é"`},
		{"---\nterminal: {timeout: '7'}\n---\n", "timeout", "7"},
		{"# nothing\n", "timeout", "180"},
		{"terminal:\n", "timeout", "180"},
		{"terminal:\n  timeout:\n  cwd: ''\n  docker_env: []\n", "timeout", "180"},
		{"base: &b {timeout: 7}\nterminal:\n  <<: *b\n", "timeout", "7"},
		{"terminal:\n  docker_network: No\n", "docker_network", "false"},
		{"terminal:\n  cwd: auto\n", "cwd", `""`},
		{"terminal:\n  container_memory: 1.5 GB\n", "container_memory", "1536"},
		{"terminal:\n  docker_env: {A: 1.10, B: True, C: 007, D: , 1: x}\n", "docker_env", `{"A":"1.10","B":"True","C":"007","D":""}`},
		{`terminal: {docker_volumes: '["a:/b"]'}`, "docker_volumes", `["a:/b"]`},
	} {
		loaded, err := loadConfig(t, c.yaml, "")
		if err != nil {
			t.Errorf("%q: %v", c.yaml, err)
		} else if got := valueOf(t, loaded, c.key); got != c.expected {
			t.Errorf("%q: got %s, expected %s", c.yaml, got, c.expected)
		}
	}
	for dotenv, expected := range map[string]string{
		"\ufeffK=v\r\n": "v", "# note\rK=v\r": "v", "export K='a b'": "a b", `K="a\nb" # note`: "a\nb", "K = v # note\n": "v", asUTF16("K=é\r\n"): "é",
		"K=pa$WORD$$1": "pa$WORD$$1", "A=x\nK=${A}y": "xy", "K='${A}'": "${A}", "K=\"one\r\ntwo\"\r\n": "one\ntwo", "K=a#b==": "a#b==",
	} {
		loaded, err := loadConfig(t, "", dotenv)
		if err != nil {
			t.Errorf("%q: %v", dotenv, err)
		} else if got, _ := loaded.Lookup("K"); got != expected {
			t.Errorf("%q: got %q, expected %q", dotenv, got, expected)
		}
	}
}

func TestErrorsNameTheirPlace(t *testing.T) {
	for _, c := range []struct{ yaml, dotenv, expected string }{
		{"terminal:\n\n  timeout: soon\n", "", `config.yaml:3: terminal.timeout: "soon" must be a number`},
		{"terminal:\n  container_pids: -1\n", "", "config.yaml:2: terminal.container_pids"},
		{"terminal:\n  container_memory: 2 kb\n", "", "config.yaml:2: terminal.container_memory"},
		{"terminal:\n  backend: vm\n", "", "must be one of auto, native"},
		{"terminal:\n  docker_image: --privileged\n", "", "config.yaml:2: terminal.docker_image"},
		{"terminal:\n  docker_volumes: [/only]\n", "", "config.yaml:2: terminal.docker_volumes"},
		{"terminal:\n  docker_volumes: ['a:/b:r0']\n", "", `unknown option "r0"`},
		{"terminal:\n  docker_env: [A=hunter2]\n", "", "terminal.docker_env: must be a map, not a list"},
		{"terminal:\n  timeout: 1\n  timeout: 2\n", "", "line 3: mapping key \"timeout\" already defined"},
		{"terminal:\n\ttimeout: 1\n", "", "line 2 is indented with a tab"},
		{"terminal:\n  cwd:\u00a0/a\n  timeout: 1\n", "", "line 2 has a no-break space"},
		{"```yaml\nterminal:\n```\n", "", "line 1 is a Markdown fence"},
		{"terminal: docker\n", "", "config.yaml:1: terminal: must be a map of `key: value` lines, not \"docker\""},
		{"terminal:\n  timeout: [1]\n", "", "terminal.timeout: must be a single value, not a list"},
		{"timezone: {a: hunter2}\n", "", "timezone: must be a single value, not a map"},
		{"terminal:\n  docker_volumes: /a:/b\n", "", `terminal.docker_volumes: "/a:/b" must be a list in JSON`},
		{"", `TERMINAL_DOCKER_FORWARD_ENV=A=hunter2`, `"A=..." must be a list in JSON`},
		{"", `TERMINAL_DOCKER_EXTRA_ARGS=hunter2`, "terminal.docker_extra_args: must be a list in JSON"},
		{"terminal:\n  secrets: hunter2\n", "", "terminal.secrets: must be a map of lists in JSON"},
		{"a: 1\n---\nterminal: {network: none}\n", "", "a second document"},
		{"#" + strings.Repeat("x", maxFileBytes), "", "over the limit"},
		{"", "A=1\nB=\"two\nlines\"\nKEY=\"hunter2\n", ".env:4: expected NAME=value"},
		{"", "A=1\n\nhunter2!\nB=2\n", ".env:3: expected NAME=value"},
		{"", `TERMINAL_DOCKER_ENV=A=hunter2`, "TERMINAL_DOCKER_ENV: terminal.docker_env: must be a map in JSON"},
	} {
		_, err := loadConfig(t, c.yaml, c.dotenv)
		if !errors.As(err, new(*Error)) || !strings.Contains(err.Error(), c.expected) || strings.ContainsAny(err.Error(), "\n") ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.80q: got %v, expected %s", c.yaml+c.dotenv, err, c.expected)
		}
	}
}

func TestQuoteURLOmitsCredentials(t *testing.T) {
	for text, expected := range map[string]string{
		"example.com/path":                   `"example.com/path"`,
		"https://user:hunter2@example.com/a": `"...@example.com/a"`,
		"https://example.com/?key=hunter2":   `"https://example.com/?..."`,
	} {
		if quoted := QuoteURL(text); quoted != expected {
			t.Errorf("%s: got %s, expected %s", text, quoted, expected)
		}
	}
}

func TestWarnings(t *testing.T) {
	c, err := loadConfig(t, "model: x\ntermnal: {}\ncwd: /x\nterminal:\n  timout: 180\n  ssh_hostname: x\n  modal_mode: auto\n"+
		"  docker_forward_env: [OK, 'A=hunter2']\n", "")
	if err != nil {
		t.Fatal(err)
	}
	got := strings.ReplaceAll(strings.Join(c.Warnings, "\n"), c.ConfigPath(), "")
	expected := `:8: terminal.docker_forward_env: "A=..." is not a variable's name, and is skipped
:2: termnal is ignored; did you mean terminal?
:3: cwd is ignored; did you mean terminal.cwd?
:5: timout: is not read; to set terminal.timeout, write ` + "`timeout:` indented under `terminal:`" + `
:6: terminal.ssh_hostname: unknown key; did you mean terminal.ssh_host?`
	if got != expected || valueOf(t, c, "docker_forward_env") != `["OK"]` {
		t.Errorf("got\n%s\nexpected\n%s", got, expected)
	}
}

func TestSetKeepsTheRestOfTheFile(t *testing.T) {
	for before, expected := range map[string]string{
		"":              "terminal:\n  timeout: 5\n",
		"# only this\n": "# only this\n\nterminal:\n  timeout: 5\n",
		"# top\nmodel: x # mine\nterminal:\n  timeout: soon # why\n  cwd: /a\n": "# top\nmodel: x # mine\nterminal:\n  timeout: 5 # why\n  cwd: /a\n",
	} {
		home := Home{t.TempDir(), DefaultProfile}
		if err := errors.Join(os.WriteFile(home.ConfigPath(), []byte(before), 0o600), Set(home, "timeout", "5")); err != nil {
			t.Fatal(err)
		}
		if Set(home, "timeout", "never") == nil || Set(home, "timout", "1") == nil {
			t.Error("a bad setting was taken")
		}
		if got, _ := os.ReadFile(home.ConfigPath()); string(got) != expected {
			t.Errorf("got %q, expected %q", got, expected)
		}
	}
}

func TestASandboxAddsWholeOptionsToExtraArgs(t *testing.T) {
	for _, key := range []string{"docker_extra_args", "singularity_extra_args"} {
		profile, err := loadConfig(t, "terminal:\n  "+key+": [--init, --cap-drop, NET_RAW, --dns, 10.0.0.1]\n", "")
		if err != nil {
			t.Fatal(err)
		}
		extended, err := profile.With(FromFlag, map[string]string{
			key: `["--cap-drop", "CHOWN", "--init", "--dns", "10.0.0.1", "--dns-search", "10.0.0.1"]`,
		})
		if err != nil {
			t.Fatal(err)
		}
		const expected = `["--init","--cap-drop","NET_RAW","--dns","10.0.0.1","--cap-drop","CHOWN","--dns-search","10.0.0.1"]`
		if actual := valueOf(t, extended, key); actual != expected {
			t.Errorf("%s is %s, expected %s", key, actual, expected)
		}
	}
}

// Every file in a Nix store has one modification time, and rsync -t and cp -p preserve theirs.
func TestAReplacedFileWithTheSameSizeAndTimeIsStale(t *testing.T) {
	settings, err := loadConfig(t, "terminal: {network: open}", "")
	if err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(settings.ConfigPath())
	if err != nil {
		t.Fatal(err)
	}
	replacement := settings.ConfigPath() + ".new"
	if err := errors.Join(
		os.WriteFile(replacement, []byte("terminal: {network: none}"), 0o600),
		os.Chtimes(replacement, info.ModTime(), info.ModTime()),
		os.Rename(replacement, settings.ConfigPath()),
	); err != nil {
		t.Fatal(err)
	}
	if !settings.IsStale() {
		t.Error("IsStale is false after config.yaml was replaced")
	}
}
