package serve

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/api"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
)

const (
	// stateDirName is the directory, in a profile's, of the files that outlast a server.
	stateDirName = "serve"
	keyFileName  = "key"
	keyByteCount = 32
	// e2bKeyByteCount gives an E2B key the length of E2B's own.
	e2bKeyByteCount = 20
)

func getStatePath(home config.Home, name string) string {
	return filepath.Join(home.Dir(), stateDirName, name)
}

func readOrCreateStateFile(path string, generate func() ([]byte, error)) ([]byte, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return fstree.ReadOrCreateFile(path, generate)
}

// loadKey returns API_SERVER_KEY if that is set, and otherwise the profile's stored key, which it generates the first time.
func loadKey(settings *config.Config) (string, error) {
	if key, err := api.LookupKey(settings); key != "" || err != nil {
		return key, err
	}
	path := getStatePath(settings.Home, keyFileName)
	text, err := readOrCreateStateFile(path, func() ([]byte, error) { return []byte(generateKey() + "\n"), nil })
	if err != nil {
		return "", fmt.Errorf("load the API key: %w", err)
	}
	key := strings.TrimSpace(string(text))
	if len(key) < api.MinKeyLength {
		return "", fmt.Errorf("the key in %s has fewer than %d characters; delete the file to generate another", path, api.MinKeyLength)
	}
	return key, nil
}

func generateKey() string {
	key := make([]byte, keyByteCount)
	_, _ = rand.Read(key) // it never fails
	return hex.EncodeToString(key)
}

// deriveE2BKey returns a key in the format that E2B's SDKs require. It does not reveal key, which opens more.
func deriveE2BKey(key string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte("e2b"))
	return "e2b_" + hex.EncodeToString(mac.Sum(nil)[:e2bKeyByteCount])
}
