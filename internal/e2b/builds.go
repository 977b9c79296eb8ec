package e2b

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/internal/e2b/template"
)

const (
	// uploadsPath is followed by the hash of an upload. The SDKs send no key there, so the URL is signed.
	uploadsPath       = "/templates/uploads/"
	uploadURLLifetime = time.Hour
	// maxLogPageSize bounds the entries in one response. The SDKs request pages until one is empty.
	maxLogPageSize = 1000
)

func (h *Handler) registerBuild(w http.ResponseWriter, r *http.Request) error {
	var request struct {
		Name     string   `json:"name"`
		Alias    string   `json:"alias"`
		Tags     []string `json:"tags"`
		CPUCount int      `json:"cpuCount"`
		MemoryMB int      `json:"memoryMB"`
		// These have no effect: any sandbox can be created with any limits, and uses the host's disk.
		MaxCPUCount   int    `json:"maxCpuCount"`
		MaxMemoryMB   int    `json:"maxMemoryMB"`
		MinFreeDiskMB int    `json:"minFreeDiskMb"`
		TeamID        string `json:"teamID"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if request.CPUCount < 0 || request.MemoryMB < 0 {
		return newInvalidError("cpuCount and memoryMB cannot be negative, and are %v and %v", request.CPUCount, request.MemoryMB)
	}
	build, err := h.templates.RegisterBuild(cmp.Or(request.Name, request.Alias), request.Tags, request.CPUCount, request.MemoryMB)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusAccepted, map[string]any{
		"templateID": build.Name, "buildID": build.Settings.BuildID, "public": false,
		"names": []string{build.Name}, "aliases": []string{build.Name}, "tags": build.Tags,
	})
	return nil
}

func (h *Handler) signUpload(hash, expiration string) string {
	return computeMAC(h.uploadSecret, hash+":"+expiration)
}

func (h *Handler) getUploadURL(w http.ResponseWriter, r *http.Request) error {
	hash := r.PathValue("hash")
	isPresent, err := h.templates.HasUpload(hash)
	if err != nil {
		return err
	}
	expiration := strconv.FormatInt(time.Now().Add(uploadURLLifetime).Unix(), 10)
	query := url.Values{"signature": {h.signUpload(hash, expiration)}, "signature_expiration": {expiration}}
	location := url.URL{Scheme: "http", Host: r.Host, Path: uploadsPath + hash, RawQuery: query.Encode()}
	if r.TLS != nil {
		location.Scheme = "https"
	}
	writeJSON(w, http.StatusCreated, map[string]any{"present": isPresent, "url": location.String()})
	return nil
}

func (h *Handler) receiveUpload(w http.ResponseWriter, r *http.Request) error {
	hash := strings.TrimPrefix(r.URL.Path, uploadsPath)
	query := r.URL.Query()
	if !isSameSecret(query.Get("signature"), h.signUpload(hash, query.Get("signature_expiration"))) {
		return newError(http.StatusUnauthorized, "invalid signature")
	}
	if err := checkSignatureExpiration(r); err != nil {
		return err
	}
	err := h.templates.StoreUpload(hash, http.MaxBytesReader(w, r.Body, template.MaxUploadBytes))
	if tooLarge, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return newError(http.StatusRequestEntityTooLarge, "the files of one COPY step are larger than %d bytes", tooLarge.Limit)
	}
	return err
}

func (h *Handler) startBuild(w http.ResponseWriter, r *http.Request) error {
	build, err := h.templates.GetBuild(r.PathValue("name"), r.PathValue("buildID"))
	if err != nil {
		return err
	}
	var request struct {
		template.Definition
		Registry map[string]any `json:"fromImageRegistry"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if request.Registry != nil {
		return newUnsupportedError("registry credentials in a template", "run `docker login` on the host, whose logins Berth uses")
	}
	if err := h.templates.StartBuild(build, request.Definition); err != nil {
		return err
	}
	w.WriteHeader(http.StatusAccepted)
	return nil
}

// readBuildStatus returns the status of the build that the path names, with the page of its log that the query selects.
func (h *Handler) readBuildStatus(r *http.Request) (template.Status, error) {
	build, err := h.templates.GetBuild(r.PathValue("name"), r.PathValue("buildID"))
	if err != nil {
		return template.Status{}, err
	}
	offset, err := parseQueryNumber(r, "logsOffset", 0)
	if err != nil {
		return template.Status{}, err
	}
	limit, err := parseQueryNumber(r, "limit", maxLogPageSize)
	return build.GetStatus(offset, min(limit, maxLogPageSize)), err
}

func (h *Handler) getBuildStatus(w http.ResponseWriter, r *http.Request) error {
	status, err := h.readBuildStatus(r)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, struct {
		template.Status
		TemplateID string `json:"templateID"`
		BuildID    string `json:"buildID"`
		// Logs is deprecated, and always empty.
		Logs []string `json:"logs"`
	}{status, r.PathValue("name"), r.PathValue("buildID"), []string{}})
	return nil
}

func (h *Handler) getBuildLogs(w http.ResponseWriter, r *http.Request) error {
	status, err := h.readBuildStatus(r)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, map[string]any{"logs": status.LogEntries})
	return nil
}
