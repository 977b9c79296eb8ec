package shell

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/wire"
)

// checkpointFixture saves and loads one checkpoint, each time as a new guest would.
type checkpointFixture struct {
	t    *testing.T
	path string
}

// configureValue returns an environment in which SOURCE has had each of values in turn. "" is an absent value.
func configureValue(values ...string) *environ.Values {
	var store environ.Store
	for _, value := range values {
		store.Update([]wire.Variable{{Name: "SOURCE", Value: []byte(value), Absent: value == "", Masked: true}})
	}
	return store.Current()
}

// saveCopy stores text in the variable COPY, the function show and the alias short.
func saveCopy(t *testing.T, env *environ.Values, text string) checkpointFixture {
	t.Helper()
	f := checkpointFixture{t, filepath.Join(t.TempDir(), "default.json")}
	s := &state{Vars: []variable{{"COPY", "", []string{text}}}, Functions: "show () \n{ \n    echo " + text + "\n}\n",
		Aliases: map[string]string{"short": text}}
	s, _, _ = s.withEnv(env)
	if err := saveCheckpoint(f.path, s, env); err != nil {
		t.Fatal(err)
	}
	return f
}

// expectRestart checks COPY and the notices after a restart with source. notice must be contained; "" expects none.
func (f checkpointFixture) expectRestart(source, expected, notice string) {
	f.t.Helper()
	env := configureValue(source)
	s, err := loadCheckpoint(f.path, env)
	if err != nil {
		f.t.Fatal(err)
	}
	notices := strings.Join(append(s.describeDeferred(env), s.describeRebuilt(env)...), "\n")
	s, _, _ = s.withEnv(env)
	if actual, _ := s.lookUpScalar("COPY"); actual != expected || !strings.Contains(notices, notice) || notice == "" && notices != "" {
		f.t.Errorf("SOURCE=%s: got COPY=%s with the notices %q, expected %s with %q", source, actual, notices, expected, notice)
	}
	if err := saveCheckpoint(f.path, s, env); err != nil {
		f.t.Fatal(err)
	}
}

func TestChangedSecretIsNamedInANotice(t *testing.T) {
	const rebuilt = "in its place: alias short, function show, variable COPY"
	f := saveCopy(t, configureValue("first-secret"), "a first-secret")
	f.expectRestart("first-secret", "a first-secret", "")
	f.expectRestart("second-secret", "a second-secret", rebuilt)
	f.expectRestart("second-secret", "a second-secret", "")

	// The hash survives a restart without the value.
	f.expectRestart("", "", "not restored until a caller supplies SOURCE")
	f.expectRestart("third-secret", "a third-secret", rebuilt)

	// The value changed while the shell had a copy of the old one.
	saveCopy(t, configureValue("first-secret", "second-secret"), "first-secret").expectRestart("second-secret", "second-secret", rebuilt)
}

func TestPasswordWithinAValueIsOmitted(t *testing.T) {
	for _, c := range []struct{ source, text, password string }{
		{"postgres://u:hunter2hunter@db/x", "postgres://u:hunter2hunter@db/test", "hunter2hunter"},
		{"postgres://u:plainword@db/x", "PGPASSWORD=plainword", "plainword"},
		{"postgres://u:q-w@db/x", "postgres://u:q-w@db/test", "q-w"},
		{"postgres://postgres:postgres@db/x", "postgres://postgres:postgres@db/test", ":postgres@"},
		{"redis://:long%2Fphrase@cache", "long/phrase", "phrase"},
		{"mysql://u:long@phrase@db/x", "long@phrase", "phrase"},
		{"u:long/phrase@tcp(db:3306)/x", "long/phrase", "phrase"},
		{"amqp://a:first-word@one,amqp://b:other-word@two", "first-word other-word", "-word"},
		{"https://ghp_a1b2c3d4e5f6a7b8c9d0@example.com/a", "https://ghp_a1b2c3d4e5f6a7b8c9d0@example.com/b", "a1b2c3d4"},
		{"Server=db;Password=q-w;Database=x", "Server=db;Password=q-w;Database=test", "q-w"},
		{"host=db password = 'two words' dbname=x", "two words", "two words"},
		{"cache,password=long,phrase,ssl=true", "long,phrase", "phrase"},
		{"https://example.com/?api_key=plainword==&page=1", "plainword==", "plainword"},
	} {
		f := saveCopy(t, configureValue(c.source), c.text)
		if data, err := os.ReadFile(f.path); err != nil || strings.Contains(string(data), c.password) {
			t.Errorf("%s: the checkpoint contains %q (%v): %s", c.source, c.password, err, data)
		}
		f.expectRestart(c.source, c.text, "")
	}

	f := saveCopy(t, configureValue("postgres://postgres:postgres@db/x"), "postgres://postgres:postgres@db/test")
	f.expectRestart("postgres://postgres:postgres@other/x", "postgres://postgres:postgres@db/test", "")
	f.expectRestart("postgres://db/x", "", "not restored")
	f.expectRestart("postgres://postgres:changed@db/x", "postgres://postgres:changed@db/test", "the value of SOURCE has changed")
}
