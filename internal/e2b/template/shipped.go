package template

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/wire"
)

// The templates that the SDKs use by default, and that Berth ships as Dockerfiles.
const (
	baseName        = "base"
	interpreterName = "code-interpreter-v1"
)

//go:embed shipped
var shippedFiles embed.FS

// ErrPreparing means that the context of Resolve ended while a shipped template was being built or pulled.
var ErrPreparing = errors.New("the build continues, with progress on the stderr of `berth serve`; try again when it has finished")

// preparation is one attempt to build or pull a shipped template.
type preparation struct {
	done chan struct{}
	// err is set before done is closed.
	err error
}

func parseShippedReference(reference string) (name string, isShipped bool) {
	name = strings.TrimSuffix(strings.ToLower(reference), ":"+DefaultTag)
	return name, name == baseName || name == interpreterName
}

// IsShipped reports whether reference names a template that exists without a build by the user.
func IsShipped(reference string) bool {
	_, isShipped := parseShippedReference(reference)
	return isShipped
}

// getConfiguredImage returns the image that a setting gives the shipped template name, or "".
func (c *Catalog) getConfiguredImage(name string) (string, error) {
	settings, err := c.manager.LoadSettings()
	if err != nil {
		return "", err
	}
	if name == baseName {
		return settings.E2B.BaseImage, nil
	}
	return settings.E2B.InterpreterImage, nil
}

// checkIsReplaceable rejects a new template that a setting would hide.
func (c *Catalog) checkIsReplaceable(name, tag string) error {
	if !IsShipped(name) || tag != "" && tag != DefaultTag {
		return nil
	}
	imageName, err := c.getConfiguredImage(name)
	if err == nil && imageName != "" {
		return wire.Errorf(wire.Conflict, "the profile's settings make %s the image of the template %s; use another name", imageName, name)
	}
	return err
}

// prepareShipped waits for the one attempt that makes the image of the shipped template name, and starts it if there is none.
func (c *Catalog) prepareShipped(ctx context.Context, name string) error {
	c.mu.Lock()
	attempt := c.preparations[name]
	if attempt == nil {
		attempt = &preparation{done: make(chan struct{})}
		c.preparations[name] = attempt
		c.running.Go(func() { c.runPreparation(name, attempt) })
	}
	c.mu.Unlock()
	select {
	case <-attempt.done:
		return attempt.err
	case <-ctx.Done():
		return fmt.Errorf("the template %s is being built for its first use: %w", name, ErrPreparing)
	}
}

func (c *Catalog) runPreparation(name string, attempt *preparation) {
	_, _ = fmt.Fprintf(c.log, "berth: preparing the E2B template %s for its first use\n", name)
	if err := c.storeShippedImage(name); err != nil {
		// The cause is not wrapped: a base image that a registry lacks is not an unknown template.
		attempt.err = fmt.Errorf("prepare the E2B template %s: %s", name, err.Error())
		_, _ = fmt.Fprintf(c.log, "berth: %v\n", attempt.err)
	} else {
		_, _ = fmt.Fprintf(c.log, "berth: the E2B template %s is ready\n", name)
	}
	c.mu.Lock()
	delete(c.preparations, name)
	c.mu.Unlock()
	close(attempt.done)
}

func (c *Catalog) storeShippedImage(name string) error {
	settings, err := c.manager.LoadSettings()
	if err != nil {
		return err
	}
	store, err := berth.OpenImageStore(berth.Options{Home: settings.Root, Profile: settings.Profile, Progress: c.log})
	if err != nil {
		return err
	}
	configuredImage, err := c.getConfiguredImage(name)
	if err != nil {
		return err
	}
	if configuredImage != "" {
		_, err := store.Pull(c.ctx, configuredImage)
		return err
	}
	options := berth.BuildOptions{Name: formatImageName(name, DefaultTag), ContextArchive: newEmptyArchive()}
	if options.Dockerfile, err = shippedFiles.ReadFile("shipped/" + name + ".Dockerfile"); err != nil {
		return err
	}
	if name != baseName {
		base, err := c.Resolve(c.ctx, baseName)
		if err != nil {
			return err
		}
		options.Args = map[string]string{"BASE_IMAGE": base.Image, "BASE_USER": base.User}
	}
	_, err = store.Build(c.ctx, options)
	return err
}
