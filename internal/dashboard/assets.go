package dashboard

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
)

//go:embed web
var web embed.FS

// assetPlaceholder starts each URL in index.html. It is replaced by a path that has the digest of all the files.
const assetPlaceholder = "/assets/VERSION/"

// registerAssets serves the page, which holds no data and is also the sign-in, and its modules. There are too many
// to fetch at each visit, so a browser may cache them for ever. It returns the page's content security policy.
func registerAssets(mux *http.ServeMux) (contentPolicy string) {
	// Embedded files cannot fail to be read.
	files, _ := fs.Sub(web, "web")
	digest := sha256.New()
	_ = fs.WalkDir(files, ".", func(path string, _ fs.DirEntry, _ error) error {
		content, _ := fs.ReadFile(files, path)
		_, err := digest.Write(append([]byte(path), content...))
		return err
	})
	template, _ := fs.ReadFile(files, "index.html")
	prefix := fmt.Sprintf("/assets/%.8x/", digest.Sum(nil))
	page := strings.ReplaceAll(string(template), assetPlaceholder, prefix)

	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = io.WriteString(w, page) // the browser has gone
	})
	fileServer := http.StripPrefix(prefix, http.FileServerFS(files))
	mux.HandleFunc("GET "+prefix, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
		fileServer.ServeHTTP(w, r)
	})
	return buildContentPolicy(page)
}

// buildContentPolicy lets page load nothing from outside. Its only inline script is the import map, which is allowed by its hash.
// The terminal sets styles.
func buildContentPolicy(page string) string {
	_, importMap, _ := strings.Cut(page, `<script type="importmap">`)
	importMap, _, _ = strings.Cut(importMap, "</script>")
	digest := sha256.Sum256([]byte(importMap))
	return "default-src 'self'; script-src 'self' 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'; " +
		"style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
}
