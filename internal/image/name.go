package image

import (
	"regexp"
	"strings"
	"sync"

	"github.com/berth/berth/internal/wire"
)

const (
	defaultRegistry  = "docker.io"
	defaultNamespace = "library/"
	defaultTag       = "latest"
	digestPrefix     = "sha256:"
	// maxRepositoryLength is Docker's limit on a name without its tag and digest.
	maxRepositoryLength = 255
	// shortIDLength is the number of hexadecimal digits that lists show of an ID, and the fewest that select an image.
	shortIDLength = 12
	fullIDLength  = 64
)

// Reference is a normalised image name. It has a Tag or a Digest, and never both.
type Reference struct {
	Registry, Repository, Tag, Digest string
}

// referencePattern is the grammar of github.com/distribution/reference, which compiles its own at every program start.
var referencePattern = sync.OnceValue(func() *regexp.Regexp {
	const (
		label     = `[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`
		registry  = `(` + label + `(\.` + label + `)*|\[[a-fA-F0-9:]+\])(:[0-9]+)?`
		component = `[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*`
	)
	return regexp.MustCompile(`^(` + registry + `/)?` + component + `(/` + component + `)*(:\w[\w.-]{0,127})?(@sha256:[a-f0-9]{64})?$`)
})

// ParseReference validates name and normalises it as Docker does: debian is docker.io/library/debian:latest.
func ParseReference(name string) (Reference, error) {
	reference := normalizeName(name)
	switch {
	case isFullID(name):
		return Reference{}, wire.Errorf(wire.Invalid, "%s is an image ID, and a name such as debian:13 is required", name)
	case len(reference.Registry)+1+len(reference.Repository) > maxRepositoryLength:
		return Reference{}, wire.Errorf(wire.Invalid, "the image name %.80q is longer than %d characters", name, maxRepositoryLength)
	case !referencePattern().MatchString(name):
		return Reference{}, wire.Errorf(wire.Invalid,
			"invalid image name %.200q; the form is [REGISTRY/]REPOSITORY[:TAG][@sha256:DIGEST], with a lower-case repository", name)
	}
	return reference, nil
}

// normalizeName is ParseReference without the validation, which is too slow for a cold start.
func normalizeName(name string) Reference {
	reference := Reference{Registry: defaultRegistry, Tag: defaultTag}
	reference.Repository, reference.Digest, _ = strings.Cut(name, "@")
	first, remainder, hasSlash := strings.Cut(reference.Repository, "/")
	if hasSlash && (strings.ContainsAny(first, ".:") || first == "localhost" || first != strings.ToLower(first)) {
		reference.Registry = first
		reference.Repository = remainder
	}
	if repository, tag, hasTag := strings.Cut(reference.Repository, ":"); hasTag {
		reference.Repository = repository
		reference.Tag = tag
	}
	if reference.Digest != "" {
		reference.Tag = ""
	}
	if reference.Registry == "index.docker.io" {
		reference.Registry = defaultRegistry
	}
	if reference.Registry == defaultRegistry && !strings.Contains(reference.Repository, "/") {
		reference.Repository = defaultNamespace + reference.Repository
	}
	return reference
}

// String returns the full form, such as docker.io/library/debian:13.
func (r Reference) String() string { return r.Registry + "/" + r.Repository + r.formatSuffix() }

// FormatShort returns the form that users see, such as debian:13.
func (r Reference) FormatShort() string {
	for _, candidate := range []string{strings.TrimPrefix(r.Repository, defaultNamespace), r.Repository} {
		if normalizeName(candidate+r.formatSuffix()) == r {
			return candidate + r.formatSuffix()
		}
	}
	return r.String()
}

func (r Reference) formatSuffix() string {
	if r.Digest != "" {
		return "@" + r.Digest
	}
	return ":" + r.Tag
}

// FormatShortID returns the digits that lists show of an ID or a digest.
func FormatShortID(id string) string {
	digits := strings.TrimPrefix(id, digestPrefix)
	return digits[:min(len(digits), shortIDLength)]
}

// IsIDPrefix reports whether name has the form of an ID or of its first 12 or more digits.
func IsIDPrefix(name string) bool {
	digits := strings.TrimPrefix(name, digestPrefix)
	return len(digits) >= shortIDLength && len(digits) <= fullIDLength && strings.Trim(digits, "0123456789abcdef") == ""
}

func isFullID(name string) bool {
	return IsIDPrefix(name) && len(strings.TrimPrefix(name, digestPrefix)) == fullIDLength
}

// ValidateTag rejects a name that an image cannot be given: one that is invalid, or has a digest.
func ValidateTag(name string) error {
	reference, err := ParseReference(name)
	if err == nil && reference.Digest != "" {
		return wire.Errorf(wire.Invalid, "the name %.200q has a digest, which only a registry assigns; use a tag", name)
	}
	return err
}
