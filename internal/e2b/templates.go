package e2b

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/e2b/template"
)

// buildInfo describes a finished build that has at least one tag. Berth keeps no other.
type buildInfo struct {
	BuildID     string    `json:"buildID"`
	Status      string    `json:"status"`
	Tags        []string  `json:"tags"`
	CreatedAt   time.Time `json:"createdAt"`
	UpdatedAt   time.Time `json:"updatedAt"`
	CPUCount    int       `json:"cpuCount"`
	MemoryMB    int       `json:"memoryMB"`
	EnvdVersion string    `json:"envdVersion"`
}

// groupBuilds returns the builds of one template's tags, in their order.
func groupBuilds(tags []template.Template) (builds []buildInfo) {
	for _, tagged := range tags {
		index := slices.IndexFunc(builds, func(build buildInfo) bool { return build.BuildID == tagged.BuildID })
		if index < 0 {
			index = len(builds)
			builds = append(builds, buildInfo{
				BuildID: tagged.BuildID, Status: template.StateReady, CreatedAt: tagged.Created, UpdatedAt: tagged.Created,
				CPUCount: tagged.CPUCount, MemoryMB: tagged.MemoryMB, EnvdVersion: envdVersion,
			})
		}
		builds[index].Tags = append(builds[index].Tags, tagged.Tag)
	}
	return builds
}

// templateInfo has the fields of both versions of a template's description. Berth counts no uses, and has no teams.
type templateInfo struct {
	buildInfo
	TemplateID    string     `json:"templateID"`
	Names         []string   `json:"names"`
	Aliases       []string   `json:"aliases"`
	IsPublic      bool       `json:"public"`
	IsDefault     bool       `json:"isDefault"`
	BuildStatus   string     `json:"buildStatus"`
	BuildCount    int        `json:"buildCount"`
	DefaultBuild  *buildInfo `json:"defaultBuild,omitempty"`
	DiskSizeMB    int        `json:"diskSizeMB"`
	SpawnCount    int        `json:"spawnCount"`
	LastSpawnedAt *time.Time `json:"lastSpawnedAt"`
	CreatedBy     *struct{}  `json:"createdBy"`
}

// newTemplateInfo describes the template that has tags, which are ordered newest first.
func newTemplateInfo(tags []template.Template) templateInfo {
	name := tags[0].Name
	builds := groupBuilds(tags)
	info := templateInfo{
		buildInfo: builds[0], TemplateID: name, Names: []string{name}, Aliases: []string{name}, IsDefault: template.IsShipped(name),
		BuildStatus: template.StateReady, BuildCount: len(builds),
	}
	info.CreatedAt = builds[len(builds)-1].CreatedAt
	for _, build := range builds {
		if slices.Contains(build.Tags, template.DefaultTag) {
			info.DefaultBuild = &build
		}
	}
	return info
}

func (h *Handler) listTemplates(w http.ResponseWriter, r *http.Request) error {
	templates, err := h.templates.List(r.Context())
	if err != nil {
		return err
	}
	tagsByName := map[string][]template.Template{}
	for _, tagged := range templates {
		if tagged.SourceSandboxID == "" {
			tagsByName[tagged.Name] = append(tagsByName[tagged.Name], tagged)
		}
	}
	var items []templateInfo
	for _, tags := range tagsByName {
		items = append(items, newTemplateInfo(tags))
	}
	return writePage(w, r, items, defaultPageSize, func(item templateInfo) string { return formatSortKey(item.CreatedAt, item.TemplateID) })
}

func (h *Handler) describeTemplate(w http.ResponseWriter, r *http.Request) error {
	tags, err := h.templates.ListTags(r.Context(), r.PathValue("name"))
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, newTemplateInfo(tags))
	return nil
}

func (h *Handler) deleteTemplate(w http.ResponseWriter, r *http.Request) error {
	return writeNoContent(w, h.templates.Delete(r.Context(), r.PathValue("name")))
}

// serveTemplateResource lists a template's tags or builds. As two patterns, those would conflict with the route of aliases.
func (h *Handler) serveTemplateResource(w http.ResponseWriter, r *http.Request) error {
	resource := r.PathValue("resource")
	if resource != "tags" && resource != "builds" {
		return rejectUnknownRoute(w, r)
	}
	tags, err := h.templates.ListTags(r.Context(), r.PathValue("name"))
	if err != nil {
		return err
	}
	if resource == "builds" {
		return writeBuildPage(w, r, groupBuilds(tags))
	}
	items := make([]map[string]any, len(tags))
	for index, tagged := range tags {
		items[index] = map[string]any{"tag": tagged.Tag, "buildID": tagged.BuildID, "createdAt": tagged.Created}
	}
	writeJSON(w, http.StatusOK, items)
	return nil
}

func writeBuildPage(w http.ResponseWriter, r *http.Request, builds []buildInfo) error {
	statuses := parseQueryList(r, "statuses")
	tags := parseQueryList(r, "tags")
	builds = slices.DeleteFunc(builds, func(build buildInfo) bool {
		hasTag := slices.ContainsFunc(tags, func(tag string) bool { return slices.Contains(build.Tags, tag) })
		return len(statuses) > 0 && !slices.Contains(statuses, build.Status) || len(tags) > 0 && !hasTag
	})
	return writePage(w, r, builds, defaultPageSize, func(build buildInfo) string { return formatSortKey(build.CreatedAt, build.BuildID) })
}

// findAlias succeeds for a name from which a sandbox can be created, or that has any tag.
func (h *Handler) findAlias(w http.ResponseWriter, r *http.Request) error {
	reference := r.PathValue("name")
	_, err := h.templates.Find(reference)
	if errors.Is(err, berth.ErrNotFound) {
		_, err = h.templates.ListTags(r.Context(), reference)
	}
	if err != nil && !template.IsShipped(reference) {
		return err
	}
	writeJSON(w, http.StatusOK, map[string]any{"templateID": reference, "public": false})
	return nil
}

func (h *Handler) assignTags(w http.ResponseWriter, r *http.Request) error {
	var request struct {
		Target string   `json:"target"`
		Tags   []string `json:"tags"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if len(request.Tags) == 0 {
		return newInvalidError("tags is required")
	}
	tagged, err := h.templates.AssignTags(r.Context(), request.Target, request.Tags)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusCreated, map[string]any{"buildID": tagged.BuildID, "tags": request.Tags})
	return nil
}

func (h *Handler) removeTags(w http.ResponseWriter, r *http.Request) error {
	var request struct {
		Name string   `json:"name"`
		Tags []string `json:"tags"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if slices.ContainsFunc(request.Tags, func(tag string) bool { return tag == "" || strings.EqualFold(tag, template.DefaultTag) }) {
		return newInvalidError("the tag %s cannot be removed; delete the template instead", template.DefaultTag)
	}
	return writeNoContent(w, h.templates.RemoveTags(r.Context(), request.Name, request.Tags))
}
