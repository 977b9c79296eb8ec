// Package template maps E2B's templates and snapshots to images in Berth's store, and builds them.
//
// The template NAME:TAG is the image localhost/e2b/NAME:TAG, and what E2B stores beside a template is in one of the image's labels.
// So the store is the only record, and `berth image` manages templates too.
package template

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	"uuid"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/wire"
)

const (
	// DefaultTag is the tag of a reference that has none.
	DefaultTag = "default"
	// imagePrefix starts with localhost, so that a missing image is never pulled from a public registry.
	imagePrefix = "localhost/e2b/"
	// stagingPrefix is for an image that is not yet a template.
	stagingPrefix = "localhost/e2b-staging/"
	settingsLabel = "berth.e2b.template"
	rootUser      = "root"
)

// Settings are what a template has beside its files. Their JSON is stored in settingsLabel.
type Settings struct {
	BuildID      string `json:"build_id,omitempty"`
	CPUCount     int    `json:"cpu_count,omitempty"`
	MemoryMB     int    `json:"memory_mb,omitempty"`
	StartCommand string `json:"start_command,omitempty"`
	ReadyCommand string `json:"ready_command,omitempty"`
	// SourceSandboxID is set only for a snapshot.
	SourceSandboxID string `json:"source_sandbox_id,omitempty"`
}

// Template is one tag of a template, or any other image in the store.
type Template struct {
	Settings
	// Name is also the template's ID. Tag is empty for an image outside imagePrefix.
	Name, Tag string
	Image     string
	// User is the default user. Workdir is empty if it is that user's home directory.
	User, Workdir string
	// SearchPath is the image's PATH.
	SearchPath string
	// Created is set only by Catalog.List.
	Created time.Time
}

// FormatReference returns NAME:TAG.
func (t Template) FormatReference() string { return t.Name + ":" + t.Tag }

func newTemplate(name, tag, imageName string, config berth.ImageConfig) (Template, error) {
	user, _, _ := strings.Cut(config.User, ":")
	template := Template{Name: name, Tag: tag, Image: imageName, User: cmp.Or(user, rootUser), Workdir: config.WorkingDir}
	if template.Workdir == getHomeDirectory(template.User) {
		template.Workdir = ""
	}
	for _, pair := range config.Env {
		if searchPath, isPath := strings.CutPrefix(pair, "PATH="); isPath {
			template.SearchPath = searchPath
		}
	}
	template.BuildID = uuid.Nil().String() // the Python SDK parses it, also for an image that no build has made
	if label := config.Labels[settingsLabel]; label != "" {
		if err := json.Unmarshal([]byte(label), &template.Settings); err != nil {
			return Template{}, fmt.Errorf("decode the label %s of the image %s: %w", settingsLabel, imageName, err)
		}
	}
	return template, nil
}

func getHomeDirectory(user string) string {
	if user == rootUser {
		return "/root"
	}
	return "/home/" + user
}

var referencePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[a-z0-9]+((_|__|-+)[a-z0-9]+)*:\w[\w.-]{0,127}$`)
})

// maxNameLength is E2B's limit.
const maxNameLength = 128

// ParseReference splits NAME[:TAG] and converts it to lower case. The tag is empty if reference has none.
func ParseReference(reference string) (name, tag string, err error) {
	name, tag, _ = strings.Cut(strings.ToLower(strings.TrimSpace(reference)), ":")
	if len(name) > maxNameLength || !referencePattern().MatchString(name+":"+cmp.Or(tag, DefaultTag)) {
		return "", "", wire.Errorf(wire.Invalid, "invalid template name %.200q; the form is NAME[:TAG], where NAME has up to %d letters "+
			"and digits, with - or _ between them", reference, maxNameLength)
	}
	return name, tag, nil
}

// normalizeTags validates the tags of the template name, and converts them to lower case.
func normalizeTags(name string, tags []string) ([]string, error) {
	normalized := make([]string, len(tags))
	for index, tag := range tags {
		_, parsed, err := ParseReference(name + ":" + tag)
		if err != nil {
			return nil, err
		}
		normalized[index] = cmp.Or(parsed, DefaultTag)
	}
	return normalized, nil
}

func formatImageName(name, tag string) string {
	return imagePrefix + name + ":" + cmp.Or(tag, DefaultTag)
}

func newNotFoundError(reference string) error {
	return wire.Errorf(wire.NotFound,
		"template '%.200s' not found; build it with Template.build, or name an image that `berth image ls` lists", reference)
}
