// Package logs keeps and reads the output of services, in the layout of s6-log:
// a directory with timestamped lines in `current`, and older files named by the
// time at which they filled up.
package logs

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/internal/config"
)

const (
	// MaxFileBytes is the size at which `current` is put aside.
	MaxFileBytes = 1_000_000
	// MaxOldFiles is how many are kept besides `current`.
	MaxOldFiles = 10

	currentName = "current"
	// stampLayout is what s6-log's T directive writes.
	stampLayout = "2006-01-02 15:04:05.000000000"
)

// Dir is one service's log.
type Dir string

// GatewayDir returns the log of a profile's gateway.
func GatewayDir(home config.Home) Dir {
	return Dir(filepath.Join(home.Root, "logs", "gateways", home.Profile))
}

// DashboardDir returns the log of the supervised dashboard.
func DashboardDir(root string) Dir { return Dir(filepath.Join(root, "logs", "dashboard")) }

func (d Dir) getCurrentPath() string { return filepath.Join(string(d), currentName) }

// listRotatedFiles lists the files that have been put aside, oldest first.
func (d Dir) listRotatedFiles() (paths []string, err error) {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "@") {
			paths = append(paths, filepath.Join(string(d), entry.Name()))
		}
	}
	return paths, err
}

// Entry is one line of a log.
type Entry struct {
	Time time.Time `json:"time,omitzero"`
	// Level is debug, info, warn or error. It is empty for a line that states none,
	// such as one of a crash.
	Level string `json:"level,omitempty"`
	Text  string `json:"text"`
}

func parseEntry(line string) Entry {
	e := Entry{Text: strings.TrimRight(line, "\r\n")}
	if stamp, text, found := strings.Cut(e.Text, "  "); found {
		if t, err := time.ParseInLocation(stampLayout, stamp, time.Local); err == nil {
			e.Time = t
			e.Text = text
		}
	}
	rest := e.Text
	if strings.HasPrefix(rest, "time=") {
		_, rest, _ = strings.Cut(rest, " ")
	}
	if field, message, _ := strings.Cut(rest, " "); strings.HasPrefix(field, "level=") {
		if level, err := ParseLevel(strings.TrimPrefix(field, "level=")); err == nil {
			e.Level = strings.ToLower(level.String())
			e.Text = unquoteMessage(message)
		}
	}
	return e
}

// unquoteMessage takes the key and the quotes off the message that starts a line of slog's.
func unquoteMessage(fields string) string {
	fields = strings.TrimPrefix(fields, "msg=")
	quoted, _ := strconv.QuotedPrefix(fields)
	if message, err := strconv.Unquote(quoted); err == nil {
		return message + fields[len(quoted):]
	}
	return fields
}

// ParseLevel reads the name of a level. The empty name is the lowest.
func ParseLevel(name string) (level slog.Level, err error) {
	switch strings.ToLower(name) {
	case "":
		return slog.LevelDebug, nil
	case "warning":
		return slog.LevelWarn, nil
	}
	if level.UnmarshalText([]byte(name)) != nil {
		return 0, fmt.Errorf("the level %.40q is none of debug, info, warn and error", name)
	}
	return level, nil
}

// hasLevelAtLeast is true of a line without a level, which may well be what went wrong.
func (e Entry) hasLevelAtLeast(minLevel slog.Level) bool {
	level, _ := ParseLevel(e.Level)
	return e.Level == "" || level >= minLevel
}
