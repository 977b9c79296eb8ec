package config

import (
	goflag "flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = goflag.Bool("update", false, "rewrite the table of keys in docs/configuration.md")

// sectionTitles holds the title of each section of the reference, by the name of its first key.
var sectionTitles = map[string]string{
	"terminal.backend":           "Sandboxes and shells",
	"terminal.docker_env":        "Variables and mounts",
	"terminal.docker_image":      "Images and containers",
	"terminal.container_cpu":     "Resource limits",
	"terminal.network":           "Network and secrets",
	"terminal.ssh_host":          "Other backends",
	"kanban.dispatch_in_gateway": "Task board and workers",
	"e2b.base_image":             "E2B templates",
}

func TestDocsListEveryKey(t *testing.T) {
	const path = "../../docs/configuration.md"
	const headingPrefix = "\n### "
	var table string
	for _, k := range LoadDefaults(Home{}).Keys() {
		if title, ok := sectionTitles[k.Name]; ok {
			table += headingPrefix + title + "\n\n| Key | Default | Meaning |\n|---|---|---|\n"
		}
		if k.Default != "" {
			k.Default = "`" + k.Default + "`"
		}
		table += fmt.Sprintf("| `%s` | %s | %s |\n", k.Name, k.Default, k.Doc)
	}
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	intro, _, _ := strings.Cut(string(page), headingPrefix)
	if *update {
		err = os.WriteFile(path, []byte(intro+table), 0o644)
	} else if string(page) != intro+table {
		t.Error("the table is out of date; run `go test ./internal/config -update`")
	}
	if err != nil {
		t.Fatal(err)
	}
}
