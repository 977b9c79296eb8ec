package api

import "github.com/berth/berth"

// hostTreeQuery is a query and no body, since a host path need not be UTF-8.
type hostTreeQuery struct {
	Path    string `query:"path" json:"-" required:"true"`
	HostDir string `query:"host_dir" json:"-" required:"true" doc:"The absolute path of a directory on the host."`
	Shell   string `query:"shell" json:"-" doc:"The shell in whose directory a relative path starts."`
	User    string `query:"user" json:"-" doc:"NAME or UID, with an optional :GROUP, in place of the sandbox's own user."`
}

func (in hostTreeQuery) getFiles(s *berth.Sandbox) berth.Files {
	return fileOptions{Shell: in.Shell, User: in.User}.getFiles(s)
}

func uploadHostTree(c *call, s *berth.Sandbox, in hostTreeQuery) (berth.FileChange, error) {
	return c.manager.UploadHostTree(c.ctx, in.getFiles(s), in.HostDir, in.Path)
}

func downloadHostTree(c *call, s *berth.Sandbox, in hostTreeQuery) (none, error) {
	return none{}, c.manager.DownloadHostTree(c.ctx, in.getFiles(s), in.Path, in.HostDir)
}
