package wire

import (
	"io/fs"
	"time"
)

// The methods on files. Paths are bytes, because they need not be UTF-8.
const (
	// StatFile describes a file, following symlinks.
	StatFile Method[PathRef, FileInfo] = "file.stat"
	// ListDir gives one page of a directory, by name.
	ListDir Method[ListRequest, ListResult] = "file.list"
	// ReadFile sends a file's bytes as the call's data.
	ReadFile Method[ReadRequest, None] = "file.read"
	// ReadLines gives one page of a text file. An image is sent as the call's data.
	ReadLines Method[LinesRequest, LinesResult] = "file.lines"
	// WriteFile replaces a file with the request's or the call's data.
	WriteFile Method[WriteRequest, FileChange] = "file.write"
	// EditFile replaces text in one file.
	EditFile Method[EditRequest, PatchResult] = "file.edit"
	// PatchFiles applies a patch to all of its files, or to none.
	PatchFiles Method[PatchRequest, PatchResult] = "file.patch"
	// SearchFiles looks through a tree.
	SearchFiles Method[SearchRequest, SearchResult] = "file.search"
	// PackTree sends a directory as an archive.
	PackTree Method[PackRequest, None] = "tree.pack"
	// UnpackTree merges the archive in the call's data into a directory.
	UnpackTree Method[UnpackRequest, FileChange] = "tree.unpack"
)

// The failures that only calls on files have.
const (
	NoMatch   Code = "no_match"
	Ambiguous Code = "ambiguous"
	Exists    Code = "exists"
	Masked    Code = "masked"
)

const (
	// MaxEditFile is the largest file that is edited, or written as text.
	MaxEditFile = 64 << 20
	// MaxEditText is the most text that one edit or patch holds.
	MaxEditText = 8 << 20
	// MaxPage is the most text in one page of lines or of search results.
	MaxPage = 2 << 20
	// MaxResults is the most entries in one page of a search or a directory.
	MaxResults = 10_000
	// MaxContext is the most lines that a search shows on each side of a match.
	MaxContext = 50
	// MaxImage is the largest image that ReadLines sends.
	MaxImage = 16 << 20
)

// PlainText is the media type of a file that has lines.
const PlainText = "text/plain"

// PathRef is a path as one shell sees it.
type PathRef struct {
	Path  []byte `json:"path,omitempty"`
	Shell string `json:"shell,omitempty"`
	// Mask hides masked variables' values in what is read, and refuses to write their masks.
	Mask bool `json:"mask,omitempty"`
}

// FileInfo describes a file.
type FileInfo struct {
	Path []byte      `json:"path"`
	Size int64       `json:"size"`
	Mode fs.FileMode `json:"mode"`
	// ModTime is in nanoseconds since 1970.
	ModTime int64 `json:"mtime"`
	// FileAttributes are set only by StatFile.
	FileAttributes
}

// FileAttributes are what a copy of a regular file keeps besides its content, mode and time. An older guest ignores them.
type FileAttributes struct {
	// IsSparse means that the file may have holes.
	IsSparse bool              `json:"sparse,omitempty"`
	Xattrs   map[string][]byte `json:"xattrs,omitempty"`
}

// PackRequest names a directory to send.
type PackRequest struct {
	PathRef
	// Exact adds holes, extended attributes, FIFOs and unreadable files, for a reader that is Berth. An older guest ignores it.
	Exact bool `json:"exact,omitempty"`
}

// ListRequest asks for a page of a directory.
type ListRequest struct {
	PathRef
	Offset int `json:"offset,omitempty"`
	Limit  int `json:"limit"`
}

// ListResult holds entries whose paths are bare names.
type ListResult struct {
	Entries []FileInfo `json:"entries"`
	Total   int        `json:"total"`
}

// ReadRequest asks for Length bytes from Offset, or for all the rest if Length is 0.
type ReadRequest struct {
	PathRef
	Offset int64 `json:"offset,omitempty"`
	Length int64 `json:"length,omitempty"`
}

// LinesRequest asks for lines from Offset, which counts from 1, or from the end if negative.
type LinesRequest struct {
	PathRef
	Offset   int `json:"offset"`
	Limit    int `json:"limit"`
	MaxBytes int `json:"max_bytes"`
	MaxLine  int `json:"max_line"`
}

// LinesResult is a page. One that is not text has only Path, Size and MediaType.
type LinesResult struct {
	Path      []byte `json:"path"`
	Size      int64  `json:"size"`
	MediaType string `json:"media_type"`
	Text      string `json:"text,omitempty"`
	First     int    `json:"first,omitempty"`
	Count     int    `json:"count,omitempty"`
	Total     int    `json:"total,omitempty"`
	Cut       int    `json:"cut,omitempty"`
}

// WriteRequest describes a write.
type WriteRequest struct {
	PathRef
	// Name, if set, is the file to make in Path should Path be a directory.
	Name []byte `json:"name,omitempty"`
	// Data is the content, unless Streamed.
	Data     []byte `json:"data,omitempty"`
	Streamed bool   `json:"streamed,omitempty"`
	// Mode, if set, replaces the file's permissions.
	Mode       fs.FileMode `json:"mode,omitempty"`
	ModTime    time.Time   `json:"mtime,omitzero"`
	CreateOnly bool        `json:"create_only,omitempty"`
	// KeepFormat gives the text the line endings, BOM and encoding of the file that it replaces.
	KeepFormat bool `json:"keep_format,omitempty"`
	FileAttributes
}

// What a FileChange did.
const (
	FileCreated   = "created"
	FileUpdated   = "updated"
	FileDeleted   = "deleted"
	FileMoved     = "moved"
	FileUnchanged = "unchanged"
)

// FileChange is what happened to one file.
type FileChange struct {
	Action string `json:"action"`
	Path   []byte `json:"path"`
	From   []byte `json:"from,omitempty"`
	Size   int64  `json:"size"`
	// MadeDirs means that the file's directory was created.
	MadeDirs bool `json:"made_dirs,omitempty"`
}

// EditRequest replaces Old, which must occur once unless All is set.
type EditRequest struct {
	PathRef
	Old []byte `json:"old"`
	New []byte `json:"new"`
	All bool   `json:"all,omitempty"`
}

// PatchRequest holds a patch, which names its own paths.
type PatchRequest struct {
	PathRef
	Text []byte `json:"text"`
}

// PatchResult is what an edit or a patch did.
type PatchResult struct {
	Files        []FileChange `json:"files"`
	Diff         string       `json:"diff"`
	DiffCut      bool         `json:"diff_cut,omitempty"`
	Replacements int          `json:"replacements"`
	// Tolerant means that some text matched only when white space was ignored.
	Tolerant bool `json:"tolerant,omitempty"`
}

// SearchRequest looks for lines that match Pattern, or for files if there is none.
type SearchRequest struct {
	PathRef
	Pattern    string `json:"pattern,omitempty"`
	Literal    bool   `json:"literal,omitempty"`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
	Glob       string `json:"glob,omitempty"`
	NoIgnore   bool   `json:"no_ignore,omitempty"`
	// ByFile gives one result for each file, not for each line.
	ByFile      bool `json:"by_file,omitempty"`
	NewestFirst bool `json:"newest_first,omitempty"`
	Context     int  `json:"context,omitempty"`
	Offset      int  `json:"offset,omitempty"`
	Limit       int  `json:"limit"`
}

// SearchResult is one page of matches.
type SearchResult struct {
	Matches []SearchMatch `json:"matches"`
	Total   int           `json:"total"`
	// Ignored and Unreadable count the files and directories that were left out.
	Ignored    int `json:"ignored,omitempty"`
	Unreadable int `json:"unreadable,omitempty"`
}

// SearchMatch is a line, or a file with the Count of its matching lines.
type SearchMatch struct {
	Path   []byte   `json:"path"`
	Count  int      `json:"count,omitempty"`
	Line   int      `json:"line,omitempty"`
	Text   string   `json:"text,omitempty"`
	Before []string `json:"before,omitempty"`
	After  []string `json:"after,omitempty"`
}

// UnpackRequest names a directory as WriteRequest names a file.
type UnpackRequest struct {
	PathRef
	Name []byte `json:"name,omitempty"`
}
