package shellword

import (
	"os/exec"
	"strings"
	"testing"
)

func TestShellReadsWordsBack(t *testing.T) {
	words := []string{"", "'", `''\`, `a "b" $c`, "`d`\n*", "!e \xff#", "~"}
	out, err := exec.Command("sh", "-c", `printf '%s|' `+Join(words)).Output()
	if expected := strings.Join(words, "|") + "|"; err != nil || string(out) != expected {
		t.Errorf("got %q, %v; want %q", out, err, expected)
	}
}

func TestIsName(t *testing.T) {
	for text, expected := range map[string]bool{
		"_": true, "aZ_09": true, "": false, "1a": false, "a-b": false, "a=": false, "é": false, "@": false, "[": false, "{": false,
	} {
		if IsName(text) != expected {
			t.Errorf("%q: got %t", text, !expected)
		}
	}
}
