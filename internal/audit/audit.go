// Package audit keeps a record of what was done in each sandbox. It is JSON
// Lines on the host, out of the sandbox's reach, and any number of processes may
// add to it at once.
package audit

import (
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// format is the version of the lines that this code writes.
	format = 1
	// maxFile is the size at which a file is rotated, and maxRotatedFiles how many older ones stay.
	maxFile         = 8 << 20
	maxRotatedFiles = 3
	// maxText bounds each text of an event.
	maxText = 16 << 10
	ext     = ".jsonl"
)

// The kinds of event.
const (
	// Command has the actions exec, job, terminal, input and kill. Its subject is the text.
	Command = "command"
	// File has actions such as write, patch and copy. Its subject is the path.
	File = "file"
	// Lifecycle has actions such as create, start, stop, reset and remove.
	Lifecycle = "lifecycle"
	// Network has the actions refuse and inject, whose subject is the host and port, and allow and deny.
	Network = "network"
	// Result completes the earlier event that has its ID.
	Result = "result"
)

// Event is one line of the record.
type Event struct {
	Format  int       `json:"format"`
	Time    time.Time `json:"time"`
	Kind    string    `json:"kind"`
	Action  string    `json:"action,omitempty"`
	Subject string    `json:"subject,omitempty"`
	Detail  string    `json:"detail,omitempty"`
	// ID ties a command, which is recorded before it runs, to its Result.
	ID         string `json:"id,omitempty"`
	ExitCode   *int   `json:"exit_code,omitempty"`
	DurationMS int64  `json:"duration_ms,omitempty"`
	Error      string `json:"error,omitempty"`
}

// lineOptions give the format of encoding/json, without the cost of an Encoder for each line.
var lineOptions = jsonv2.JoinOptions(json.DefaultOptionsV1(), jsontext.EscapeForHTML(false))

// Log is the path of a sandbox's record, so it can be handed to another process.
type Log string

// NewLog returns a sandbox's record. It outlasts the sandbox, and a task's private sandboxes share one.
func NewLog(profileDir, persistentDir string) Log {
	return Log(filepath.Join(profileDir, "audit", filepath.Base(persistentDir)+ext))
}

// Append adds an event, at the present time. Its texts must already be masked.
func (l Log) Append(e Event) error {
	appender := Appender{Log: l}
	defer appender.Close()
	return appender.Append(e)
}

// Appender keeps the file open between the events of one command, which may so both be in a file that has been rotated. It must be closed.
type Appender struct {
	Log    Log
	fd     int
	isOpen bool
}

// Append is Log.Append.
func (a *Appender) Append(e Event) error {
	e.Format = format
	e.Time = time.Now().UTC()
	e.Subject = truncateText(e.Subject)
	e.Detail = truncateText(e.Detail)
	e.Error = truncateText(e.Error)
	line, err := jsonv2.Marshal(&e, lineOptions)
	if err != nil {
		return err
	}
	if err := a.write(append(line, '\n')); err != nil {
		return &fs.PathError{Op: "append to", Path: string(a.Log), Err: err}
	}
	return nil
}

// Close closes the file. A later Append opens it again.
func (a *Appender) Close() {
	if a.isOpen {
		_ = unix.Close(a.fd)
		a.isOpen = false
	}
}

func (a *Appender) ensureOpen() (err error) {
	if a.isOpen {
		return nil
	}
	const flags = unix.O_WRONLY | unix.O_APPEND | unix.O_CREAT | unix.O_CLOEXEC
	a.fd, err = unix.Open(string(a.Log), flags, 0o600)
	if errors.Is(err, unix.ENOENT) {
		// Only the last directory is made, so that a deleted profile stays deleted.
		_ = os.Mkdir(filepath.Dir(string(a.Log)), 0o700)
		a.fd, err = unix.Open(string(a.Log), flags, 0o600)
	}
	a.isOpen = err == nil
	return err
}

// write is on the path of every command, so it avoids the calls that an os.File
// would add. One write in append mode is never mixed with another.
func (a *Appender) write(line []byte) error {
	if err := a.ensureOpen(); err != nil {
		return err
	}
	if n, err := unix.Write(a.fd, line); err != nil {
		return err
	} else if n < len(line) {
		return io.ErrShortWrite
	}
	if size, err := unix.Seek(a.fd, 0, io.SeekCurrent); err != nil || size < maxFile {
		return err
	}
	defer a.Close() // which releases the lock
	return a.Log.rotate(a.fd)
}

// rotate moves the open file aside, unless another writer has.
func (l Log) rotate(fd int) error {
	var open, named unix.Stat_t
	if unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) != nil || unix.Fstat(fd, &open) != nil || unix.Stat(string(l), &named) != nil || open.Ino != named.Ino {
		return nil
	}
	for age := maxRotatedFiles; age > 0; age-- {
		if err := os.Rename(l.getFilePath(age-1), l.getFilePath(age)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (l Log) getFilePath(age int) string {
	if age == 0 {
		return string(l)
	}
	return string(l) + "." + strconv.Itoa(age)
}

func truncateText(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "... (" + strconv.Itoa(len(text)) + " bytes)"
}
