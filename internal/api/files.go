package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"time"

	"github.com/berth/berth"
)

const (
	binaryMediaType = "application/octet-stream"
	tarMediaType    = "application/x-tar"
	// maxBufferedBodyBytes is the largest body that is buffered, so that it reaches the sandbox in one message.
	maxBufferedBodyBytes = 16 << 10
)

func listFileRoutes() []route {
	const files = "/sandboxes/{task}/files"
	return append([]route{
		newRoute("GET "+files, "readFile", "Read a file's bytes", withSandbox(readFile)).withResponseType(binaryMediaType),
		newRoute("PUT "+files, "writeFile", "Make or replace a file, all at once", withSandbox(writeFile)).withRequestType(binaryMediaType),
		newRoute("GET "+files+"/lines", "readLines", "Read a page of numbered lines", withSandbox(readLines)),
		newRoute("GET "+files+"/stat", "statFile", "Describe a file", withSandbox(statFile)),
		newRoute("GET "+files+"/list", "listFiles", "List a directory, by name", withSandbox(listFiles)),
		newRoute("GET "+files+"/search", "searchFiles", "Find lines by regular expression, or files by glob", withSandbox(searchFiles)),
		newRoute("POST "+files+"/edit", "editFile", "Replace text in a file", withSandbox(editFile)),
		newRoute("POST "+files+"/patch", "patchFiles", "Apply a V4A patch to all of its files, or to none", withSandbox(patchFiles)),
		newRoute("GET "+files+"/tree", "readTree", "Read a directory as a tar archive", withSandbox(readTree)).withResponseType(tarMediaType),
		newRoute("PUT "+files+"/tree", "writeTree",
			"Merge a tar archive into a directory, which stands for a first entry that holds all the others",
			withSandbox(writeTree)).withRequestType(tarMediaType),
		newRoute("POST "+files+"/tree/upload", "uploadHostTree", "Merge a host directory into a sandbox's; private server only",
			withSandbox(uploadHostTree)),
		newRoute("POST "+files+"/tree/download", "downloadHostTree", "Merge a sandbox's directory into the host's; private server only",
			withSandbox(downloadHostTree)),
	}, listEntryRoutes()...)
}

type fileOptions struct {
	Shell string `query:"shell" json:"-" doc:"The shell in whose directory relative paths start."`
	Mask  bool   `query:"mask" json:"-" doc:"Hide the values of forwarded variables, and refuse to write their masks."`
	User  string `query:"user" json:"-" doc:"NAME or UID, with an optional :GROUP, in place of the sandbox's own user."`
}

func (v fileOptions) getFiles(s *berth.Sandbox) berth.Files { return s.Files(berth.FileOptions(v)) }

func (v fileOptions) isMasked() bool { return v.Mask }

type pathQuery struct {
	Path string `query:"path" required:"true"`
	fileOptions
}

// beginDownload marks the response as a file to be saved.
func (c *call) beginDownload(mediaType string) io.Writer {
	c.w.Header().Set("Content-Type", mediaType)
	c.w.Header().Set("Content-Disposition", "attachment")
	return c
}

// uploadBody reports a truncated request body as the caller's error, and not as the sandbox's.
type uploadBody struct{ *http.Request }

func (b uploadBody) Read(p []byte) (int, error) {
	n, err := b.Body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = newInvalidError("the request body is incomplete: %v", err)
	}
	return n, err
}

type byteQuery struct {
	pathQuery
	Offset int64 `query:"offset"`
	Length int64 `query:"length" doc:"It defaults to all the rest."`
}

func readFile(c *call, s *berth.Sandbox, in byteQuery) (writtenResponse, error) {
	return writtenResponse{}, in.getFiles(s).Read(c.ctx, in.Path, c.beginDownload(binaryMediaType),
		berth.ByteRange{Offset: in.Offset, Length: in.Length})
}

type writeQuery struct {
	pathQuery
	Mode       string `query:"mode" doc:"Permissions in octal, such as 755. A file otherwise keeps its own."`
	CreateOnly bool   `query:"create_only" doc:"Fail if the file exists."`
	KeepFormat bool   `query:"keep_format" doc:"Keep the old text's BOM, line ends and encoding."`
}

func writeFile(c *call, s *berth.Sandbox, in writeQuery) (berth.FileChange, error) {
	mode, err := strconv.ParseUint(in.Mode, 8, 9)
	if in.Mode != "" && (err != nil || mode == 0) {
		return berth.FileChange{}, newInvalidError("mode must be octal, from 1 to 777, not %.40q", in.Mode)
	}
	content := io.Reader(uploadBody{c.r})
	if c.r.ContentLength >= 0 && c.r.ContentLength <= maxBufferedBodyBytes {
		data, err := io.ReadAll(content)
		if err != nil {
			return berth.FileChange{}, err
		}
		content = bytes.NewReader(data)
	}
	options := berth.WriteOptions{Mode: fs.FileMode(mode), CreateOnly: in.CreateOnly, KeepFormat: in.KeepFormat}
	change, err := in.getFiles(s).Write(c.ctx, in.Path, content, options)
	return getMasker(s, in).MaskFileChange(change), err
}

type lineQuery struct {
	pathQuery
	Offset   int `query:"offset" doc:"The first line, from 1. A negative one counts from the end."`
	Limit    int `query:"limit" doc:"Lines: 2,000 by default."`
	MaxBytes int `query:"max_bytes" doc:"Of the page: 100,000 by default, 2 MiB at most."`
	MaxLine  int `query:"max_line" doc:"Bytes of each line: 2,000 by default."`
}

type linePage struct {
	Path       string `json:"path"`
	Size       int64  `json:"size"`
	MediaType  string `json:"media_type"`
	Binary     bool   `json:"binary" doc:"The file is not text, and so has no lines."`
	Text       string `json:"text" doc:"Lines as 12|text."`
	TotalLines int    `json:"total_lines"`
	NextOffset int    `json:"next_offset,omitempty"`
}

func readLines(c *call, s *berth.Sandbox, in lineQuery) (linePage, error) {
	lineRange := berth.LineRange{Offset: in.Offset, Limit: in.Limit, MaxBytes: in.MaxBytes, MaxLine: in.MaxLine}
	p, err := in.getFiles(s).ReadLines(c.ctx, in.Path, lineRange)
	return linePage{getMasker(s, in)(p.Path), p.Size, p.MediaType, p.Binary, p.Text, p.TotalLines, p.NextOffset}, err
}

type fileInfo struct {
	Path     string    `json:"path" doc:"In a list, the bare name."`
	Type     string    `json:"type" enum:"file,directory,symlink,other"`
	Size     int64     `json:"size"`
	Mode     string    `json:"mode" doc:"Permissions in octal."`
	Modified time.Time `json:"modified"`
}

func convertFileInfo(i berth.FileInfo) fileInfo {
	kind, known := map[fs.FileMode]string{0: "file", fs.ModeDir: "directory", fs.ModeSymlink: "symlink"}[i.Mode.Type()]
	if !known {
		kind = "other"
	}
	return fileInfo{i.Path, kind, i.Size, fmt.Sprintf("%03o", uint32(i.Mode.Perm())), i.ModTime.UTC()}
}

func statFile(c *call, s *berth.Sandbox, in pathQuery) (fileInfo, error) {
	info, err := in.getFiles(s).Stat(c.ctx, in.Path)
	info.Path = getMasker(s, in)(info.Path)
	return convertFileInfo(info), err
}

type listQuery struct {
	Path string `query:"path" doc:"It defaults to the shell's directory."`
	fileOptions
	Offset int `query:"offset"`
	Limit  int `query:"limit" doc:"1,000 by default, 10,000 at most."`
}

type fileList struct {
	Entries []fileInfo `json:"entries"`
	Total   int        `json:"total"`
}

func listFiles(c *call, s *berth.Sandbox, in listQuery) (fileList, error) {
	entries, total, err := in.getFiles(s).List(c.ctx, in.Path, in.Offset, in.Limit)
	list := fileList{[]fileInfo{}, total}
	for _, entry := range entries {
		entry.Path = getMasker(s, in)(entry.Path)
		list.Entries = append(list.Entries, convertFileInfo(entry))
	}
	return list, err
}

type searchQuery struct {
	Pattern string `query:"pattern" doc:"RE2, within one line. Without it, files are listed."`
	Path    string `query:"path" doc:"It defaults to the shell's directory."`
	Glob    string `query:"glob" doc:"Such as *.{js,ts} or src/**/*.go."`
	fileOptions
	Literal     bool `query:"literal"`
	IgnoreCase  bool `query:"ignore_case"`
	NoIgnore    bool `query:"no_ignore" doc:"Also search what .gitignore names."`
	ByFile      bool `query:"by_file" doc:"One match for each file, with its count."`
	NewestFirst bool `query:"newest_first" doc:"Order files by time."`
	Context     int  `query:"context" doc:"Lines on each side of a match."`
	Offset      int  `query:"offset"`
	Limit       int  `query:"limit" doc:"50 by default, 10,000 at most."`
}

func searchFiles(c *call, s *berth.Sandbox, in searchQuery) (berth.Found, error) {
	return in.getFiles(s).Search(c.ctx, berth.Query{
		Pattern: in.Pattern, Path: in.Path, Glob: in.Glob, Literal: in.Literal, IgnoreCase: in.IgnoreCase, NoIgnore: in.NoIgnore,
		ByFile: in.ByFile, NewestFirst: in.NewestFirst, Context: in.Context, Offset: in.Offset, Limit: in.Limit,
	})
}

type edit struct {
	fileOptions
	Path string  `json:"path" required:"true"`
	Old  string  `json:"old" required:"true" doc:"It must be in the file once: exactly, or as lines that differ only in white space."`
	New  *string `json:"new" required:"true"`
	All  bool    `json:"all" doc:"Replace every match."`
}

func editFile(c *call, s *berth.Sandbox, in edit) (berth.Patched, error) {
	if in.Path == "" || in.New == nil {
		return berth.Patched{}, newInvalidError("the fields path, old and new are required")
	}
	patched, err := in.getFiles(s).Edit(c.ctx, berth.Edit{Path: in.Path, Old: in.Old, New: *in.New, All: in.All})
	return getMasker(s, in).MaskPatched(patched), err
}

type patch struct {
	fileOptions
	Patch string `json:"patch" required:"true" doc:"From *** Begin Patch to *** End Patch."`
}

func patchFiles(c *call, s *berth.Sandbox, in patch) (berth.Patched, error) {
	patched, err := in.getFiles(s).Patch(c.ctx, in.Patch)
	return getMasker(s, in).MaskPatched(patched), err
}

type treeQuery struct {
	Path  string `query:"path" required:"true"`
	Shell string `query:"shell" doc:"The shell in whose directory a relative path starts."`
	User  string `query:"user" doc:"NAME or UID, with an optional :GROUP, in place of the sandbox's own user."`
}

func readTree(c *call, s *berth.Sandbox, in treeQuery) (writtenResponse, error) {
	return writtenResponse{}, fileOptions{Shell: in.Shell, User: in.User}.getFiles(s).ReadTree(c.ctx, in.Path, c.beginDownload(tarMediaType))
}

func writeTree(c *call, s *berth.Sandbox, in treeQuery) (berth.FileChange, error) {
	return fileOptions{Shell: in.Shell, User: in.User}.getFiles(s).WriteTree(c.ctx, in.Path, uploadBody{c.r})
}
