package template

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"uuid"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

// Catalog finds, builds and deletes the templates of one profile. It is safe for concurrent use, and must be closed.
type Catalog struct {
	manager *manager.Manager
	log     io.Writer
	// ctx ends at Close. Builds run under it, and not under the request that started them.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	builds map[string]*Build
	// preparations holds the shipped templates that are being built or pulled, by name.
	preparations map[string]*preparation
}

// NewCatalog returns the catalog of m's profile. The progress of shipped templates goes to log.
func NewCatalog(m *manager.Manager, log io.Writer) *Catalog {
	ctx, cancel := context.WithCancel(context.Background())
	return &Catalog{manager: m, log: log, ctx: ctx, cancel: cancel, builds: map[string]*Build{}, preparations: map[string]*preparation{}}
}

// Close cancels the builds in progress, and waits for them. Their finished steps stay cached.
func (c *Catalog) Close() {
	c.cancel()
	c.running.Wait()
}

// Resolve is Find, except that it builds or pulls a shipped template that is missing. That continues if ctx ends.
func (c *Catalog) Resolve(ctx context.Context, reference string) (Template, error) {
	template, err := c.Find(reference)
	if name, isShipped := parseShippedReference(reference); isShipped && errors.Is(err, berth.ErrNotFound) {
		if err := c.prepareShipped(ctx, name); err != nil {
			return Template{}, err
		}
		return c.Find(reference)
	}
	return template, err
}

// Find returns the template that reference names, or else the stored image with that name. An unknown one is berth.ErrNotFound.
func (c *Catalog) Find(reference string) (Template, error) {
	if name, isShipped := parseShippedReference(reference); isShipped {
		imageName, err := c.getConfiguredImage(name)
		if err != nil {
			return Template{}, err
		}
		return c.load(name, DefaultTag, cmp.Or(imageName, formatImageName(name, DefaultTag)))
	}
	if name, tag, err := ParseReference(reference); err == nil {
		if template, err := c.load(name, cmp.Or(tag, DefaultTag), formatImageName(name, tag)); !errors.Is(err, berth.ErrNotFound) {
			return template, err
		}
	}
	template, err := c.load(reference, "", reference)
	if errors.Is(err, berth.ErrNotFound) || errors.Is(err, berth.ErrInvalid) {
		return Template{}, newNotFoundError(reference)
	}
	return template, err
}

func (c *Catalog) load(name, tag, imageName string) (Template, error) {
	config, err := c.manager.ReadImageConfig(imageName)
	if err != nil {
		return Template{}, err
	}
	return newTemplate(name, tag, imageName, config)
}

// List returns every tag of every template and snapshot, newest first.
func (c *Catalog) List(ctx context.Context) ([]Template, error) {
	store, err := c.manager.OpenImageStore()
	if err != nil {
		return nil, err
	}
	images, err := store.List(ctx)
	if err != nil {
		return nil, err
	}
	var templates []Template
	for _, image := range images {
		reference, isTemplate := strings.CutPrefix(image.Name, imagePrefix)
		if !isTemplate {
			continue
		}
		name, tag, _ := strings.Cut(reference, ":")
		template, err := newTemplate(name, tag, image.Name, image.Config)
		if err != nil {
			return nil, err
		}
		template.Created = image.Created
		templates = append(templates, template)
	}
	slices.SortStableFunc(templates, func(a, b Template) int { return b.Created.Compare(a.Created) })
	return templates, nil
}

// ListTags returns the tags of the template that reference names: all of them, or the one that it gives. None is berth.ErrNotFound.
func (c *Catalog) ListTags(ctx context.Context, reference string) ([]Template, error) {
	name, tag, err := ParseReference(reference)
	if err != nil {
		return nil, newNotFoundError(reference)
	}
	templates, err := c.List(ctx)
	if err != nil {
		return nil, err
	}
	templates = slices.DeleteFunc(templates, func(template Template) bool { return template.Name != name || tag != "" && template.Tag != tag })
	if len(templates) == 0 {
		return nil, newNotFoundError(reference)
	}
	return templates, nil
}

// Delete deletes what ListTags returns. Sandboxes keep the layers that they use.
func (c *Catalog) Delete(ctx context.Context, reference string) error {
	return c.removeMatchingTags(ctx, reference, func(string) bool { return true })
}

// RemoveTags deletes those of tags that the template name has.
func (c *Catalog) RemoveTags(ctx context.Context, name string, tags []string) error {
	return c.removeMatchingTags(ctx, name, func(stored string) bool {
		return slices.ContainsFunc(tags, func(tag string) bool { return strings.EqualFold(tag, stored) })
	})
}

func (c *Catalog) removeMatchingTags(ctx context.Context, reference string, matches func(tag string) bool) error {
	templates, err := c.ListTags(ctx, reference)
	if err != nil {
		return err
	}
	for _, template := range templates {
		if matches(template.Tag) {
			if err := c.removeImage(ctx, template.Image); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Catalog) removeImage(ctx context.Context, imageName string) error {
	store, err := c.manager.OpenImageStore()
	if err != nil {
		return err
	}
	_, err = store.Remove(context.WithoutCancel(ctx), imageName)
	return err
}

// AssignTags points tags at the build that reference names, and returns that build.
func (c *Catalog) AssignTags(ctx context.Context, reference string, tags []string) (Template, error) {
	name, tag, err := ParseReference(reference)
	if err != nil {
		return Template{}, err
	}
	if tags, err = normalizeTags(name, tags); err != nil {
		return Template{}, err
	}
	template, err := c.Find(name + ":" + cmp.Or(tag, DefaultTag))
	if err != nil {
		return Template{}, err
	}
	return template, c.tagImage(ctx, template.Image, name, tags)
}

func (c *Catalog) tagImage(ctx context.Context, imageName, name string, tags []string) error {
	store, err := c.manager.OpenImageStore()
	if err != nil {
		return err
	}
	for _, tag := range tags {
		if _, err := store.Tag(ctx, imageName, formatImageName(name, tag)); err != nil {
			return err
		}
	}
	return nil
}

// SaveSnapshot stores the files of client's sandbox as the template that reference names, with settings.
func (c *Catalog) SaveSnapshot(ctx context.Context, client *berth.Sandbox, reference string, settings Settings) (Template, error) {
	name, tag, err := ParseReference(reference)
	if err != nil {
		return Template{}, err
	}
	if err := c.checkIsReplaceable(name, tag); err != nil {
		return Template{}, err
	}
	settings.BuildID = uuid.New().String()
	stagingName := stagingPrefix + settings.BuildID
	err = manager.WithTemporarySnapshot(ctx, client, func(snapshotName string) error {
		// As with a fork, only callers who can read these files in the sandbox can read them in the copy.
		_, err := client.ExportSnapshot(ctx, snapshotName, stagingName, berth.ExportOptions{AllowSecrets: true})
		return err
	})
	if err != nil {
		return Template{}, err
	}
	defer func() { _ = c.removeImage(ctx, stagingName) }() // what remains is listed by `berth image ls`
	dockerfile := newDockerfile(stagingName)
	dockerfile.addSettings(settings)
	if _, err := c.manager.BuildImage(ctx, dockerfile.buildOptions(formatImageName(name, tag)), nil); err != nil {
		return Template{}, err
	}
	return c.load(name, cmp.Or(tag, DefaultTag), formatImageName(name, tag))
}
