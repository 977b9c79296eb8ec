package template

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/shellword"
)

// defaultUser is the user of a template that starts from an image, until a step selects another.
const defaultUser = "user"

// Step is one instruction of a template, as the SDKs send it.
type Step struct {
	Type string   `json:"type"`
	Args []string `json:"args"`
	// FilesHash names the upload that a COPY reads.
	FilesHash string `json:"filesHash"`
	Force     bool   `json:"force"`

	// The SDKs send these too, and have already applied them to the upload.
	ForceUpload     bool `json:"forceUpload"`
	ResolveSymlinks bool `json:"resolveSymlinks"`
	Gzip            bool `json:"gzip"`
}

// dockerfile translates steps to a Dockerfile. No argument of a step can add a line or a flag to it.
type dockerfile struct {
	lines []string
	// stepNumbers holds the step of each line, counted from 1. Other lines have 0.
	stepNumbers []int
	stepNumber  int
	args        map[string]string
	user        string
	// hasWorkdir is false while the working directory follows the user's home directory.
	hasWorkdir bool
	// uploadHashes names the directories of the build context.
	uploadHashes []string
}

var (
	ownerPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w.-]*(:\w[\w.-]*)?$`) })
	modePattern  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[0-7]{3,4}$`) })
)

func newDockerfile(baseImage string) *dockerfile {
	d := &dockerfile{args: map[string]string{}}
	d.addLine("FROM %s", baseImage)
	return d
}

func (d *dockerfile) addLine(format string, args ...any) {
	d.lines = append(d.lines, fmt.Sprintf(format, args...))
	d.stepNumbers = append(d.stepNumbers, d.stepNumber)
}

// addArg declares a build argument. Its value may be any text, which a line of a Dockerfile cannot hold.
func (d *dockerfile) addArg(name, value string) {
	d.addLine("ARG %s", name)
	d.args[name] = value
}

// addProvisioning gives an image what the SDKs expect of a template.
func (d *dockerfile) addProvisioning() {
	script, _ := shippedFiles.ReadFile("shipped/provision.sh") // it is embedded
	d.addCommand(rootUser, "/bin/sh", "-c", string(script))
	d.selectUser(defaultUser)
}

// addWritableDirectories ends a template as E2B does: any user can write to /code, and install packages in /usr/local.
// It changes only directories, since a change to a file would copy it into the new layer.
func (d *dockerfile) addWritableDirectories() {
	const script = `mkdir -p /code /usr/local && find /code /usr/local -type d ! -perm -777 -exec chmod 777 {} +`
	d.stepNumber = 0
	d.addCommand(rootUser, "/bin/sh", "-c", script)
}

func (d *dockerfile) addSettings(settings Settings) {
	label, _ := json.Marshal(settings) // it has only strings and numbers
	d.addArg("BERTH_TEMPLATE_SETTINGS", string(label))
	d.addLine(`LABEL %s="$BERTH_TEMPLATE_SETTINGS"`, settingsLabel)
}

// addCommand runs a program as user, and leaves the current user selected.
func (d *dockerfile) addCommand(user string, args ...string) {
	if user != d.user {
		d.addLine("USER %s", user)
	}
	d.addLine("RUN %s", formatJSONArray(args...))
	if user != d.user && d.user != "" {
		d.addLine("USER %s", d.user)
	}
}

func (d *dockerfile) selectUser(user string) {
	d.user = user
	d.addLine("USER %s", user)
	if !d.hasWorkdir {
		name, _, _ := strings.Cut(user, ":")
		d.addLine("WORKDIR %s", getHomeDirectory(name))
	}
}

// addStep appends the next step.
func (d *dockerfile) addStep(step Step) error {
	d.stepNumber++
	args := slices.Concat(step.Args, make([]string, 4)) // an omitted argument is empty
	if args[0] == "" {
		return fmt.Errorf("%.20q has no argument", step.Type)
	}
	switch strings.ToUpper(step.Type) {
	case "RUN":
		user := cmp.Or(args[1], d.user)
		d.addCommand(user, "/bin/bash", "-l", "-c", args[0])
		return checkOwner(user)
	case "USER":
		return d.addUser(args[0])
	case "WORKDIR":
		d.hasWorkdir = true
		d.addLine("WORKDIR %s", d.quoteWord(args[0]))
		return nil
	case "ENV":
		return d.addVariables(step.Args)
	case "COPY":
		return d.addCopy(step.FilesHash, args[0], args[1], cmp.Or(args[2], d.user), args[3])
	}
	return fmt.Errorf("the type %.20q is not COPY, ENV, RUN, USER or WORKDIR", step.Type)
}

// addUser selects user, and creates the account if there is none.
func (d *dockerfile) addUser(user string) error {
	name, _, _ := strings.Cut(user, ":")
	if name != rootUser && strings.Trim(name, "0123456789") != "" {
		const script = `id "$0" >/dev/null 2>&1 || useradd --create-home --shell /bin/bash "$0" || adduser -D -s /bin/bash "$0"`
		d.addCommand(rootUser, "/bin/sh", "-c", script, name)
	}
	d.selectUser(user)
	return checkOwner(user)
}

func checkOwner(owner string) error {
	if !ownerPattern().MatchString(owner) {
		return fmt.Errorf("the user %.80q is not NAME or NAME:GROUP", owner)
	}
	return nil
}

func (d *dockerfile) addVariables(args []string) error {
	if len(args)%2 != 0 {
		return fmt.Errorf("ENV needs pairs of a name and a value, and has %d arguments", len(args))
	}
	var assignments []string
	for pair := range slices.Chunk(args, 2) {
		if !shellword.IsName(pair[0]) {
			return fmt.Errorf("%.80q is not the name of a variable", pair[0])
		}
		assignments = append(assignments, pair[0]+"="+d.quoteWord(pair[1]))
	}
	d.addLine("ENV %s", strings.Join(assignments, " "))
	return nil
}

// addCopy copies from the upload with filesHash. The SDK has already expanded the wildcards of source,
// so the upload is copied from the last directory before them.
func (d *dockerfile) addCopy(filesHash, source, destination, owner, mode string) error {
	if !isHash(filesHash) || destination == "" {
		return fmt.Errorf("COPY of %.80q needs a destination and the filesHash of an upload", source)
	}
	flags := "--chown=" + owner
	if mode != "" {
		if !modePattern().MatchString(mode) {
			return fmt.Errorf("the mode %.20q is not an octal number", mode)
		}
		flags += " --chmod=" + mode
	}
	if !slices.Contains(d.uploadHashes, filesHash) {
		d.uploadHashes = append(d.uploadHashes, filesHash)
	}
	literalPrefix, _ := doublestar.SplitPattern(strings.TrimSuffix(source, "/") + "/")
	quotedSource := strings.ReplaceAll(d.quoteWord(joinBelow(filesHash, literalPrefix)), "$", `\$`)
	d.addLine("COPY %s %s", flags, formatJSONArray(quotedSource, d.quoteWord(destination)))
	return checkOwner(owner)
}

// joinBelow returns name inside directory, even if name is absolute or starts with "..".
func joinBelow(directory, name string) string { return path.Join(directory, path.Join("/", name)) }

// quoteWord returns text as one word of a Dockerfile, in which only variables are expanded, as E2B does.
func (d *dockerfile) quoteWord(text string) string {
	text = strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
	for _, lineBreak := range []struct{ arg, value string }{{"BERTH_LINE_FEED", "\n"}, {"BERTH_CARRIAGE_RETURN", "\r"}} {
		if strings.Contains(text, lineBreak.value) {
			d.addArg(lineBreak.arg, lineBreak.value)
			text = strings.ReplaceAll(text, lineBreak.value, "${"+lineBreak.arg+"}")
		}
	}
	return `"` + text + `"`
}

func formatJSONArray(items ...string) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(items) // strings always encode
	return strings.TrimSpace(text.String())
}

// buildOptions returns the build of the Dockerfile, with an empty context.
func (d *dockerfile) buildOptions(imageName string) berth.BuildOptions {
	return berth.BuildOptions{
		Name: imageName, Dockerfile: []byte(strings.Join(d.lines, "\n") + "\n"), Args: d.args, ContextArchive: newEmptyArchive(),
	}
}

// newEmptyArchive returns a tar archive that has only its end marker.
func newEmptyArchive() io.Reader { return bytes.NewReader(make([]byte, 1024)) }
