// Package image is the image store: a record for each name, over layers in the layer store.
//
// Whatever reads or writes a registry or an archive runs in the program berth-images (package transfer),
// because the libraries for that would slow every start of berth.
//
// A record is a lease in a file named after the image, so a cold start reads one file.
package image

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/berth/berth/internal/snapshot/layer"
)

const (
	// MaxLayerBytes limits a layer, both as an archive and unpacked.
	MaxLayerBytes = 64 << 30
	// MaxLayerEntries limits the entries of a layer's archive, and so the memory that unpacking needs.
	MaxLayerEntries = 5_000_000
	// DefaultPath is Docker's PATH for an image that sets none.
	DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// Config is the runtime part of an OCI image configuration, with Docker's additions.
type Config struct {
	v1.Config
	Healthcheck *HealthConfig `json:"Healthcheck,omitempty"`
}

// HealthConfig adds the field that go-containerregistry's type lacks.
type HealthConfig struct {
	v1.HealthConfig
	StartInterval time.Duration `json:",omitempty"`
}

// Image is a root file system and the configuration for running it.
type Image struct {
	// Name is in the short form, such as debian:13. It is empty for an image that is stored only under its ID.
	Name string `json:"name,omitempty"`
	// ID changes with the layers and the configuration. For a pulled or imported image it is the digest of the configuration file.
	ID string `json:"id"`
	// Digest is that of the manifest or index that a registry served. It is empty unless the image was pulled.
	Digest  string    `json:"digest,omitempty"`
	Created time.Time `json:"created,omitzero"`
	Config  Config    `json:"config"`
	// Layers has at most layer.MaxChainLength entries once the image is stored.
	Layers layer.Chain `json:"layers"`
	// MappingKey is the idmap key under which the layers were unpacked.
	MappingKey string `json:"mapping"`
}

// Record is an Image as it is stored.
type Record struct {
	Format int `json:"format"`
	Image
	// Stored is when the record was written.
	Stored time.Time `json:"stored"`
	// UnmergedLayers is the original chain of an image that had too many layers to mount. It is empty for any other.
	UnmergedLayers layer.Chain `json:"unmerged_layers,omitempty"`
	// Manifest and ConfigFile are the original documents of a pulled or imported image, so that a push keeps its digests.
	Manifest   []byte `json:"manifest,omitempty"`
	ConfigFile []byte `json:"config_file,omitempty"`
}

// GetOriginalLayers returns the layers that the image has in a registry or an archive.
func (r Record) GetOriginalLayers() layer.Chain {
	if len(r.UnmergedLayers) > 0 {
		return r.UnmergedLayers
	}
	return r.Layers
}

// ListLeasedLayers returns every layer that the record keeps in the store.
func (r Record) ListLeasedLayers() layer.Chain { return slices.Concat(r.Layers, r.UnmergedLayers) }

// ComputeDigest returns the SHA-256 digest of data, in the form sha256:HEX.
func ComputeDigest(data []byte) string { return fmt.Sprintf("%s%x", digestPrefix, sha256.Sum256(data)) }

// computeID returns the ID of an image that has no configuration file.
func computeID(img Image) string {
	data, _ := json.Marshal([]any{img.Config, img.Layers}) // strings, numbers and maps with string keys always encode
	return ComputeDigest(data)
}
