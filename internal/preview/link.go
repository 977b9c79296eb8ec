package preview

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/wire"
)

const (
	// DefaultTTL is the lifetime of a link that is given none.
	DefaultTTL = 24 * time.Hour
	// MaxTTL is the longest lifetime of a link.
	MaxTTL = 365 * DefaultTTL

	// TokenHeader carries a token for a client that keeps no cookies.
	TokenHeader = "Berth-Preview-Token" //nolint:gosec // the name of a header
	// tokenName is that of the link's parameter and of the cookie.
	tokenName = "berth_preview_token" //nolint:gosec // the name of a parameter

	// dirName, in the state root, holds a directory of grants for each sandbox.
	dirName = "previews"
	// maxLinkCount bounds the unexpired links of one sandbox, each of which is a file.
	maxLinkCount = 10_000
	// idLength differs from that of an E2B sandbox's ID.
	idLength = 16
)

// Link opens one port of one sandbox.
type Link struct {
	URL     string    `json:"url" doc:"For a browser, which exchanges the token in it for a cookie."`
	Origin  string    `json:"origin" doc:"The URL without the token."`
	Token   string    `json:"token" doc:"A program sends it to the origin in the header Berth-Preview-Token."`
	Port    int       `json:"port"`
	Expires time.Time `json:"expires"`
}

// grant is what a token opens. Its file is named for the token's hash, so every server of the state root
// honors it, and none stores the token. The file's modification time is Expires, so that a sweep reads no file.
type grant struct {
	Profile string    `json:"profile"`
	Task    []byte    `json:"task"`
	Mount   []byte    `json:"mount,omitempty"`
	Port    int       `json:"port"`
	Expires time.Time `json:"expires"`
}

func hashText(text string) string {
	digest := sha256.Sum256([]byte(text))
	return strings.ToLower(base32.StdEncoding.WithPadding(base32.NoPadding).EncodeToString(digest[:]))
}

// readID returns the sandbox's part of a host name. A later sandbox of the task has another, and so inherits no link, cookie or storage.
func readID(client *berth.Sandbox) (string, error) {
	instanceID, err := client.ReadInstanceID()
	if err != nil {
		return "", err
	}
	return hashText(instanceID)[:idLength], nil
}

func getGrantPath(root, id, token string) string {
	return filepath.Join(root, dirName, id, hashText(token))
}

// CreateLink returns a link to a port, on a subdomain of base. A ttl of 0 is DefaultTTL. It does not start the sandbox.
func CreateLink(home config.Home, client *berth.Sandbox, base *url.URL, port int, ttl time.Duration) (Link, error) {
	if port < 1 || port > math.MaxUint16 {
		return Link{}, wire.Errorf(wire.Invalid, "port %d is not from 1 to 65535", port)
	}
	if ttl > MaxTTL {
		return Link{}, wire.Errorf(wire.Invalid, "the TTL of the preview link is %.7g days, and the limit is %d days",
			ttl.Hours()/DefaultTTL.Hours(), MaxTTL/DefaultTTL)
	}
	id, err := readID(client)
	if err != nil {
		return Link{}, err
	}
	deleteExpiredGrants(home.Root)
	grants, _ := os.ReadDir(filepath.Join(home.Root, dirName, id)) // the first link creates it
	if len(grants) >= maxLinkCount {
		return Link{}, wire.Errorf(wire.TooLarge, "the sandbox has %d preview links, and the limit is %d; `berth preview --revoke` deletes them",
			len(grants), maxLinkCount)
	}
	link := Link{
		Origin: base.Scheme + "://" + strconv.Itoa(port) + "-" + id + "." + base.Host, Token: rand.Text(), Port: port,
		Expires: time.Now().Add(cmp.Or(ttl, DefaultTTL)).UTC(),
	}
	link.URL = link.Origin + "/?" + tokenName + "=" + link.Token
	stored := grant{Profile: home.Profile, Task: []byte(client.Task()), Mount: []byte(client.ProjectDir()), Port: port, Expires: link.Expires}
	if err := stored.save(getGrantPath(home.Root, id, link.Token)); err != nil {
		return Link{}, fmt.Errorf("store the preview link: %w", err)
	}
	return link, nil
}

// save need not be atomic, since no client has the token before it returns.
func (g grant) save(path string) error {
	text, err := json.Marshal(g)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path, text, 0o600); err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, g.Expires)
}

// loadGrant fails for a token that is unknown, revoked or expired.
func loadGrant(path string) (stored grant, err error) {
	text, err := os.ReadFile(path) //nolint:gosec // the path is made of hashes
	if err != nil {
		return stored, err
	}
	if err := json.Unmarshal(text, &stored); err != nil {
		return stored, err
	}
	if time.Now().After(stored.Expires) {
		return stored, errors.New("the link has expired")
	}
	return stored, nil
}

// deleteExpiredGrants spares what has changed within a minute, which another process may be writing.
func deleteExpiredGrants(root string) {
	files := os.DirFS(filepath.Join(root, dirName))
	grantPaths, _ := fs.Glob(files, "*/*") // the patterns are valid
	directoryPaths, _ := fs.Glob(files, strings.Repeat("[a-z2-7]", idLength))
	for _, path := range append(grantPaths, directoryPaths...) {
		if info, err := fs.Stat(files, path); err == nil && time.Since(info.ModTime()) > time.Minute {
			_ = os.Remove(filepath.Join(root, dirName, path)) // which fails for a directory that still has a grant
		}
	}
}

// RevokeLinks invalidates every link of a sandbox. The connections that they have opened end within revocationInterval.
func RevokeLinks(home config.Home, client *berth.Sandbox) error {
	id, err := readID(client)
	if err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(home.Root, dirName, id))
}
