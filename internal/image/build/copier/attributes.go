package copier

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	mode "github.com/tonistiigi/dchapes-mode"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/image/apply"
	"github.com/berth/berth/internal/image/build/filetree"
	"github.com/berth/berth/internal/snapshot/layer"
)

// Mode is a value of --chmod. Its zero value changes nothing.
type Mode struct {
	octal    *int64
	symbolic *mode.Set
}

// ParseMode parses an octal or a symbolic mode, or an empty one.
func ParseMode(text string) (Mode, error) {
	if text == "" {
		return Mode{}, nil
	}
	if bits, err := strconv.ParseUint(text, 8, 12); err == nil {
		return Mode{octal: new(int64(bits))}, nil
	}
	symbolic, err := mode.ParseWithUmask(text, 0)
	if err != nil || strings.ContainsAny(text, "0123456789") {
		return Mode{}, fmt.Errorf("--chmod=%s is neither octal, from 0 to 7777, nor symbolic, such as u+x", text)
	}
	return Mode{symbolic: &symbolic}, nil
}

func (m Mode) applyTo(header *tar.Header) {
	if m.octal != nil {
		header.Mode = *m.octal
	}
	if m.symbolic == nil {
		return
	}
	changed := m.symbolic.Apply(header.FileInfo().Mode())
	header.Mode = int64(changed.Perm())
	for flag, bit := range map[fs.FileMode]int64{fs.ModeSetuid: unix.S_ISUID, fs.ModeSetgid: unix.S_ISGID, fs.ModeSticky: unix.S_ISVTX} {
		if changed&flag != 0 {
			header.Mode |= bit
		}
	}
}

// owner is a value of --chown. A nil one changes nothing.
type owner struct{ uid, gid int }

func (o *owner) applyTo(header *tar.Header) {
	if o != nil {
		header.Uid = o.uid
		header.Gid = o.gid
		delete(header.PAXRecords, layer.XattrRecordPrefix+apply.OwnerXattr) // or a push would restore the source's owner
	}
}

// resolveOwner looks up USER[:GROUP] in tree. As in BuildKit, an unknown name means root.
func resolveOwner(tree *filetree.Tree, spec string) (result *owner, warnings []string, err error) {
	if spec == "" {
		return nil, nil, nil
	}
	// findIDs returns the id of name, and the id in the next field: in /etc/passwd, the primary group.
	findIDs := func(database, name string) (id, nextID int) {
		if number, err := strconv.ParseUint(name, 10, 31); err == nil || name == "root" || name == "" {
			return int(number), int(number)
		}
		fields, lookupErr := findRecord(tree, database, name)
		err = errors.Join(err, lookupErr)
		if fields == nil {
			warnings = append(warnings, fmt.Sprintf("%s is not in the image's %s, so id 0 is used", name, database))
			return 0, 0
		}
		id, _ = strconv.Atoi(fields[2])
		nextID, _ = strconv.Atoi(fields[3])
		return id, nextID
	}
	userName, groupName, hasGroup := strings.Cut(spec, ":")
	result = &owner{}
	result.uid, result.gid = findIDs("/etc/passwd", userName)
	if hasGroup {
		result.gid, _ = findIDs("/etc/group", groupName)
	}
	return result, warnings, err
}

// findRecord returns the four or more fields of name's line in a file such as /etc/passwd, or nil.
func findRecord(tree *filetree.Tree, database, name string) ([]string, error) {
	file, err := tree.OpenPath(database)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		if fields := strings.Split(lines.Text()+":", ":"); len(fields) >= 4 && fields[0] == name {
			return fields, nil
		}
	}
	return nil, lines.Err()
}
