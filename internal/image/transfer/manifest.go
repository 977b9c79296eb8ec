package transfer

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/berth/berth/internal/humanize"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/wire"
)

// maxIndexDepth is how deeply indexes may be nested.
const maxIndexDepth = 4

// manifestOrIndex has the fields of both an image manifest and an index, in OCI's and Docker's formats.
type manifestOrIndex struct {
	SchemaVersion int             `json:"schemaVersion"`
	Config        *v1.Descriptor  `json:"config"`
	Layers        []v1.Descriptor `json:"layers"`
	Manifests     []v1.Descriptor `json:"manifests"`
}

// imageConfigFile is an image's configuration file.
type imageConfigFile struct {
	v1.ConfigFile
	Config image.Config `json:"config"`
}

// resolveManifest follows data, which may be an index, to the image manifest for this machine, and returns that parsed and raw.
func resolveManifest(data []byte, readManifest func(v1.Descriptor) ([]byte, error)) (manifestOrIndex, []byte, error) {
	for range maxIndexDepth {
		var document manifestOrIndex
		if err := json.Unmarshal(data, &document); err != nil {
			return document, nil, wire.Errorf(wire.Invalid, "the manifest is invalid: %v", err)
		}
		switch {
		case document.SchemaVersion != 2:
			return document, nil, wire.Errorf(wire.Unsupported, "its manifest has the obsolete schema version %d", document.SchemaVersion)
		case document.Config != nil && !document.Config.MediaType.IsConfig():
			return document, nil, wire.Errorf(wire.Unsupported, "it is an artifact of type %.100q, not an image", document.Config.MediaType)
		case document.Config != nil:
			return document, data, nil
		}
		selected, err := selectPlatform(document.Manifests)
		if err != nil {
			return document, nil, err
		}
		if data, err = readManifest(selected); err != nil {
			return document, nil, err
		}
	}
	return manifestOrIndex{}, nil, wire.Errorf(wire.TooLarge, "its indexes are nested more than %d deep", maxIndexDepth)
}

// selectPlatform returns the entry of an index for this machine, in the lowest variant, which every CPU runs.
func selectPlatform(entries []v1.Descriptor) (v1.Descriptor, error) {
	var matches, unspecified []v1.Descriptor
	var otherPlatforms []string
	for _, entry := range entries {
		switch {
		case entry.Platform == nil:
			unspecified = append(unspecified, entry)
		case entry.Platform.OS+"/"+entry.Platform.Architecture == image.HostPlatform:
			matches = append(matches, entry)
		case entry.Platform.OS != "unknown": // which marks an attestation
			otherPlatforms = append(otherPlatforms, entry.Platform.String())
		}
	}
	slices.SortStableFunc(matches, func(a, b v1.Descriptor) int { return strings.Compare(a.Platform.Variant, b.Platform.Variant) })
	if matches = append(matches, unspecified...); len(matches) > 0 {
		return matches[0], nil
	}
	return v1.Descriptor{}, newPlatformError(otherPlatforms...)
}

func newPlatformError(available ...string) error {
	return wire.Errorf(wire.Unsupported, "it has no image for %s, this machine's platform; it has %.300q", image.HostPlatform, available)
}

// parseConfigFile parses data, and checks that this machine can run an image with it and layerCount layers.
func parseConfigFile(data []byte, layerCount int) (*imageConfigFile, error) {
	config := &imageConfigFile{}
	err := json.Unmarshal(data, config)
	switch {
	case err != nil:
		return nil, wire.Errorf(wire.Invalid, "the image's configuration is invalid: %v", err)
	case config.Architecture != "" && config.OS+"/"+config.Architecture != image.HostPlatform:
		return nil, newPlatformError(config.Platform().String())
	case layerCount > maxLayerCount:
		return nil, wire.Errorf(wire.TooLarge, "it has %d layers, and the limit is %d", layerCount, maxLayerCount)
	case len(config.RootFS.DiffIDs) != layerCount:
		return nil, wire.Errorf(wire.Invalid, "its manifest has %d layers, and its configuration %d", layerCount, len(config.RootFS.DiffIDs))
	}
	return config, nil
}

// readDocument reads a manifest, index or configuration file. It verifies the digest unless expected is zero.
func readDocument(source io.Reader, expected v1.Hash) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(source, maxDocumentBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("read a manifest or configuration: %w", err)
	case len(data) > maxDocumentBytes:
		return nil, wire.Errorf(wire.TooLarge, "a manifest or configuration exceeds the limit of %s", humanize.FormatSize(maxDocumentBytes))
	case expected != v1.Hash{} && computeHash(data) != expected:
		return nil, wire.Errorf(wire.Invalid, "the manifest or configuration %s is corrupt: its digest is %s", expected, computeHash(data))
	}
	return data, nil
}
