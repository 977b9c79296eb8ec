// Package hermes brings a Hermes Agent's settings, profiles, sandbox files and
// boards into Berth. It only reads Hermes' files, and overwrites none of Berth's,
// so an import that was cut short can be run again.
package hermes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/profile"
)

// Item is one line of a report.
type Item struct {
	// Path is relative to Hermes' home, if it lies there.
	Path string `json:"path"`
	Note string `json:"note"`
}

// Report says what an import did.
type Report struct {
	Source string `json:"source"`
	Copied []Item `json:"copied"`
	// Changed are settings and tasks that differ from Hermes'.
	Changed []Item `json:"changed"`
	// Left is what was not carried over, on purpose.
	Left []Item `json:"not_carried_over"`
	// Failed is what should have been carried over and was not.
	Failed []Item `json:"failed"`
	// Advice is what the user may need to do next.
	Advice []Item `json:"advice"`
}

// importer holds one import's state.
type importer struct {
	Report
	// root is BERTH_HOME.
	root string
	// ports are those on which the profiles so far serve the API.
	ports map[string]bool
}

// Import copies from Hermes' home, by default HERMES_HOME or ~/.hermes, to a
// state root, which may be empty for BERTH_HOME. A part that fails does not
// stop the others, and is in the report.
func Import(ctx context.Context, source, root string) (Report, error) {
	top, err := profile.FindRoot(root)
	if err == nil {
		source, err = locateSource(source, top.Root)
	}
	if err == nil {
		err = os.MkdirAll(top.Root, 0o700)
	}
	if err != nil {
		return Report{}, err
	}
	in := &importer{Report{source, []Item{}, []Item{}, []Item{}, []Item{}, []Item{}}, top.Root, map[string]bool{}}
	in.importProfile(ctx, source, top)
	for _, entry := range in.listDir(filepath.Join(source, "profiles")) {
		dir := filepath.Join(source, "profiles", entry.Name())
		if !isDir(dir) || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if home, err := in.makeProfile(ctx, entry.Name()); in.checkError(dir, err) {
			in.importProfile(ctx, dir, home)
		}
	}
	in.importActiveProfile()
	in.importBoards(ctx)
	return in.Report, ctx.Err()
}

func locateSource(source, root string) (string, error) {
	user, _ := os.UserHomeDir()
	source, err := config.RealPath(cmp.Or(source, os.Getenv("HERMES_HOME"), filepath.Join(user, ".hermes")))
	if err != nil {
		return "", err
	}
	if fstree.IsWithin(source, root) || fstree.IsWithin(root, source) {
		return "", fmt.Errorf("%s and BERTH_HOME, %s, overlap; Berth needs a directory of its own", source, root)
	}
	for _, name := range []string{"config.yaml", ".env", "profiles", "kanban.db", "sandboxes"} {
		if _, err := os.Stat(filepath.Join(source, name)); !errors.Is(err, fs.ErrNotExist) {
			return source, err
		}
	}
	return "", fmt.Errorf("%s is not a Hermes home, as it has no config.yaml, .env, profiles or board; name the directory that does", source)
}

func (in *importer) makeProfile(ctx context.Context, name string) (config.Home, error) {
	if slug, _ := config.NormalizeSlug("profile", name); slug == config.DefaultProfile {
		return config.Home{}, errors.New("the default profile is the home itself")
	}
	home, err := profile.Create(ctx, in.root, name, nil)
	if errors.Is(err, profile.ErrExists) {
		return home, nil
	}
	return home, err
}

// importProfile imports the directory of one profile.
func (in *importer) importProfile(ctx context.Context, dir string, home config.Home) {
	old, err := readSettings(dir)
	if !in.checkError(dir, err) {
		return
	}
	port := old.variables["API_SERVER_PORT"]
	if dir == in.Source {
		port = cmp.Or(port, "8642")
	}
	old.hasPortConflict = port != "" && in.ports[port]
	in.ports[port] = true
	in.importSettings(old, home)
	known := []string{"config.yaml", ".env", "sandboxes"}
	if c, err := config.Load(home); err != nil {
		in.addItem(&in.Failed, dir, "Berth cannot use the settings; fix them, and import again for the sandboxes' files: %v", err)
	} else {
		known = append(known, in.importCredentials(dir, c)...)
		in.reviewSettings(old, c)
		in.importSandboxes(ctx, old.sandboxDir(), home)
	}
	if dir == in.Source {
		known = append(known, "profiles", "active_profile", "kanban", "kanban.db", "kanban.db-wal", "kanban.db-shm")
	}
	in.reportUnknown(dir, known, "Berth has no use for")
}

// reportUnknown reports the entries of a directory that are not known.
func (in *importer) reportUnknown(dir string, known []string, reason string) {
	var names []string
	for _, entry := range in.listDir(dir) {
		if !slices.Contains(known, entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	if len(names) > 0 {
		in.addItem(&in.Left, dir, "%s %s", reason, strings.Join(names, ", "))
	}
}

func (in *importer) importActiveProfile() {
	path := config.ActiveProfilePath(in.Source)
	name, _ := os.ReadFile(path)
	home, err := profile.Find(in.root, string(name))
	if err == nil && home.Profile != config.DefaultProfile && !pathExists(config.ActiveProfilePath(in.root)) &&
		in.checkError(path, profile.Use(home)) {
		in.addItem(&in.Copied, path, "%s is the active profile", home.Profile)
	}
}

func (in *importer) addItem(to *[]Item, path, format string, args ...any) {
	if fstree.IsWithin(path, in.Source) {
		path, _ = filepath.Rel(in.Source, path)
	}
	*to = append(*to, Item{path, fmt.Sprintf(format, args...)})
}

// checkError reports a failure, and returns whether there was none.
func (in *importer) checkError(path string, err error) bool {
	if err != nil {
		in.addItem(&in.Failed, path, "%v", err)
	}
	return err == nil
}

// listDir is empty for a directory that does not exist.
func (in *importer) listDir(dir string) []fs.DirEntry {
	entries, err := os.ReadDir(dir)
	if !errors.Is(err, fs.ErrNotExist) {
		in.checkError(dir, err)
	}
	return entries
}

func pathExists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// readIfExists returns nil for a file that does not exist.
func readIfExists(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}
