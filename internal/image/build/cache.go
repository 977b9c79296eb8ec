package build

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/snapshot/layer"
)

// cacheVersion is part of every key. It changes whenever the same step would give other files.
const cacheVersion = 1

const (
	// cacheDirName, in the layer store's directory, has digestsDir and mountsDir. They are not with the steps' leases,
	// since the collector searches all of that directory.
	cacheDirName = "build-cache"
	// digestsDir has a file for each selection of source files, with their last fingerprint and digest.
	digestsDir = "digests"
	// mountsDir has a directory and a lock file for each `RUN --mount=type=cache`.
	mountsDir  = "mounts"
	lockSuffix = ".lock"
)

// cache stores the results of a profile's steps. Any of its files may be deleted at any time.
type cache struct {
	layers  *layer.Store
	session *layer.Session
	profile string
	// stepsDir has a lease for each step.
	stepsDir string
}

func getCacheDir(layers *layer.Store, name string) string {
	return filepath.Join(layers.Dir(), cacheDirName, name)
}

// computeKey hashes inputs, with what makes a result valid only for this cache.
func (c cache) computeKey(inputs ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode([]any{cacheVersion, c.profile, c.layers.Mapping().Key(), inputs}) // plain data always encodes
	return hex.EncodeToString(hash.Sum(nil))
}

func (c cache) getStepPath(key string) string {
	return filepath.Join(c.stepsDir, key+layer.LeaseSuffix)
}

// loadStep returns the pinned result of the step with that key, if it is stored and complete.
func (c cache) loadStep(ctx context.Context, key string) (chain layer.Chain, isFound bool) {
	lease, err := layer.ReadLease(c.getStepPath(key), nil)
	if err != nil || c.session.Pin(ctx, lease.Layers...) != nil {
		return nil, false
	}
	markUsed(lease.Path)
	return lease.Layers, true
}

// markUsed sets the modification time by which pruning selects path.
func markUsed(path string) { _ = os.Chtimes(path, time.Time{}, time.Now()) }

func (c cache) storeStep(ctx context.Context, key string, chain layer.Chain) error {
	if err := os.MkdirAll(c.stepsDir, 0o700); err != nil {
		return fmt.Errorf("create the build cache: %w", err)
	}
	return c.layers.SetLease(ctx, c.getStepPath(key), chain, nil)
}

// loadDigest returns the digest that was stored under key with the same fingerprint, or "".
func (c cache) loadDigest(key, fingerprint string) string {
	record, _ := os.ReadFile(filepath.Join(getCacheDir(c.layers, digestsDir), key)) // an unreadable one is a miss
	digest, isCurrent := strings.CutPrefix(string(record), fingerprint+" ")
	if !isCurrent || len(digest) != 2*sha256.Size {
		return ""
	}
	return digest
}

// storeDigest ignores a failure, which only makes the next build read the files again.
func (c cache) storeDigest(key, fingerprint, digest string) {
	dir := getCacheDir(c.layers, digestsDir)
	_ = os.MkdirAll(dir, 0o700)
	_ = renameio.WriteFile(filepath.Join(dir, key), []byte(fingerprint+" "+digest), 0o600, renameio.WithTempDir(dir))
}
