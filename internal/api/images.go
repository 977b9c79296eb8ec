package api

import (
	"github.com/berth/berth"
)

// listImageRoutes take an image's name as a parameter, since it may have slashes.
func listImageRoutes() []route {
	return []route{
		newRoute("GET /images", "listImages", "List the images of Berth's store, by name", withImageStore(listImages)),
		newRoute("GET /images/inspect", "inspectImage", "Describe an image", withImageStore(inspectImage)),
		newRoute("GET /images/archive", "saveImage", "Read an image as an archive for `docker load`",
			withImageStore(saveImage)).withResponseType(tarMediaType),
		newRoute("PUT /images/archive", "importImage", "Store a root file system tar, an OCI archive or the output of `docker save`",
			withImageStore(importImage)).withRequestType(tarMediaType),
		newRoute("POST /images/import", "importHostImage", "Store an image from the host; private server only", importHostImage),
		newRoute("POST /images/pull", "pullImage", "Download an image from its registry", withImageStore(pullImage)),
		newRoute("POST /images/push", "pushImage", "Upload an image to a registry", withImageStore(pushImage)),
		newRoute("POST /images/tag", "tagImage", "Give an image another name", withImageStore(tagImage)),
		newRoute("POST /images/prune", "pruneImages", "Delete the build cache and unused images", withImageStore(pruneImages)),
		newRoute("DELETE /images", "removeImage", "Delete a name, or every name of an ID", withImageStore(removeImage)),
		newRoute("POST /sandboxes/{task}/snapshots/{name}/export", "exportSnapshot", "Make an image of a snapshot",
			withSandbox(exportSnapshot)).withCreatedStatus(),
	}
}

// withImageStore gives handler the image store.
func withImageStore[In, Out any](handler func(*call, *berth.ImageStore, In) (Out, error)) func(*call, In) (Out, error) {
	return func(c *call, in In) (out Out, err error) {
		store, err := c.manager.OpenImageStore()
		if err != nil {
			return out, err
		}
		return handler(c, store, in)
	}
}

type imageList struct {
	Images []berth.Image `json:"images"`
}

type imageQuery struct {
	Name string `query:"name" required:"true" doc:"A name such as debian:13. An ID also selects a stored image."`
}

func listImages(c *call, store *berth.ImageStore, _ none) (imageList, error) {
	images, err := store.List(c.ctx)
	return imageList{images}, err
}

func inspectImage(c *call, store *berth.ImageStore, in imageQuery) (berth.Image, error) {
	return store.Inspect(c.ctx, in.Name)
}

func saveImage(c *call, store *berth.ImageStore, in imageQuery) (writtenResponse, error) {
	_, err := store.Save(c.ctx, in.Name, c.beginDownload(tarMediaType))
	return writtenResponse{}, err
}

func importImage(c *call, store *berth.ImageStore, in imageQuery) (berth.Image, error) {
	return store.Import(c.ctx, uploadBody{c.r}, in.Name)
}

type imageImport struct {
	Source string `json:"source" required:"true" doc:"The path of an archive, or docker:REF for an image of the engine."`
	Name   string `json:"name" required:"true"`
}

func importHostImage(c *call, in imageImport) (berth.Image, error) {
	return c.manager.ImportHostImage(c.ctx, in.Source, in.Name)
}

func removeImage(c *call, store *berth.ImageStore, in imageQuery) (imageList, error) {
	images, err := store.Remove(c.ctx, in.Name)
	return imageList{images}, err
}

type imagePull struct {
	Reference string `json:"reference" required:"true" doc:"Such as debian:13."`
}

func pullImage(c *call, store *berth.ImageStore, in imagePull) (berth.Image, error) {
	return store.Pull(c.ctx, in.Reference)
}

type imagePush struct {
	Name      string `json:"name" required:"true"`
	Reference string `json:"reference" required:"true" doc:"Such as registry.example.com/team/app:1."`
}

func pushImage(c *call, store *berth.ImageStore, in imagePush) (berth.Image, error) {
	if err := c.manager.CheckPushIsAllowed(); err != nil {
		return berth.Image{}, err
	}
	return store.Push(c.ctx, in.Name, in.Reference)
}

type imageTag struct {
	Name    string `json:"name" required:"true"`
	NewName string `json:"new_name" required:"true"`
}

func tagImage(c *call, store *berth.ImageStore, in imageTag) (berth.Image, error) {
	return store.Tag(c.ctx, in.Name, in.NewName)
}

type imagePrune struct {
	All       bool    `json:"all" doc:"Also delete unused images that have a name."`
	OlderThan float64 `json:"older_than" doc:"Spare what was stored or built within this many seconds."`
	DryRun    bool    `json:"dry_run" doc:"Delete nothing."`
}

func pruneImages(c *call, store *berth.ImageStore, in imagePrune) (berth.ImagePruneResult, error) {
	olderThan, err := parseSeconds("older_than", in.OlderThan)
	if err != nil {
		return berth.ImagePruneResult{}, err
	}
	return store.Prune(c.detachContext(), berth.ImagePruneOptions{All: in.All, OlderThan: olderThan, DryRun: in.DryRun})
}

type snapshotExport struct {
	Image        string `json:"image" required:"true" doc:"The new image's name."`
	AllowSecrets bool   `json:"allow_secrets" doc:"Export even if a file contains the value of a secret variable."`
}

func exportSnapshot(c *call, s *berth.Sandbox, in snapshotExport) (berth.Image, error) {
	return s.ExportSnapshot(c.ctx, c.r.PathValue("name"), in.Image, berth.ExportOptions{AllowSecrets: in.AllowSecrets})
}
