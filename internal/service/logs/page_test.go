package logs

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"
)

func TestPagesSurviveNewLinesAndRotation(t *testing.T) {
	dir := Dir(t.TempDir())
	log := slog.New(slog.NewTextHandler(dir.Writer(), nil))
	query := PageQuery{Limit: 2, MinLevel: slog.LevelWarn, Search: "MATCH"}
	for index := range 5 {
		log.Warn(fmt.Sprint("match ", index))
		log.Warn("other")
		log.Info("match below the level")
	}
	var pages []string
	for len(pages) == 0 || query.Before != "" {
		page, err := dir.ReadPage(query)
		if err != nil {
			t.Fatal(err)
		}
		var texts []string
		for _, entry := range page.Entries {
			texts = append(texts, strings.TrimPrefix(entry.Text, "match "))
		}
		pages = append(pages, strings.Join(texts, ","))
		query.Before = page.Earlier
		log.Warn("match new")
		if err := dir.rotateFiles(time.Now()); err != nil {
			t.Fatal(err)
		}
	}
	if got := strings.Join(pages, " "); got != "3,4 1,2 0" {
		t.Errorf("the pages are %q", got)
	}
}
