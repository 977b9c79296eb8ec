package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth"
)

type writeArgs struct {
	Path       string `json:"path"`
	Content    string `json:"content"`
	CreateOnly bool   `json:"create_only,omitempty" jsonschema:"Fail if the file exists."`
}

type writeResult struct {
	BytesWritten int64  `json:"bytes_written"`
	ResolvedPath string `json:"resolved_path"`
	Action       string `json:"action"`
	DirsCreated  bool   `json:"dirs_created"`
}

func (s *session) newWriteTool() Tool {
	return newSandboxTool(s, "write_file",
		"Create or replace a whole file in the sandbox, making its directories. To change part of a file, use patch.", EffectModify, writeFile)
}

func writeFile(ctx context.Context, p sandboxContext, args writeArgs) (writeResult, error) {
	if err := p.CheckMasks(ctx, args.Path); err != nil {
		return writeResult{}, err
	}
	options := berth.WriteOptions{CreateOnly: args.CreateOnly, KeepFormat: true}
	c, err := p.files().Write(ctx, p.project.mapPath(args.Path), strings.NewReader(args.Content), options)
	// A symlink or the shell's directory has led to the host path, which is outside the project in the sandbox.
	if projectPath := p.project.mapPath(c.Path); err == nil && projectPath != c.Path {
		c, err = p.files().Write(ctx, projectPath, strings.NewReader(args.Content), options)
	}
	return writeResult{c.Size, p.MaskFileChange(c).Path, c.Action, c.MadeDirs}, err
}

type patchArgs struct {
	Mode       string  `json:"mode,omitempty" enum:"replace,patch"`
	Path       string  `json:"path,omitempty"`
	OldString  *string `json:"old_string,omitempty" jsonschema:"Text that is in the file once, without line numbers."`
	NewString  *string `json:"new_string,omitempty" jsonschema:"Empty deletes it."`
	ReplaceAll bool    `json:"replace_all,omitempty"`
	Patch      string  `json:"patch,omitempty" jsonschema:"Lines: '*** Begin Patch'; for each file '*** Update File: PATH' (or Add, Delete) and hunks of '@@' with ' ', '-' and '+' lines; '*** End Patch'."`
}

type patchResult struct {
	berth.Patched
	Success  bool   `json:"success"`
	NoChange bool   `json:"no_change,omitempty"`
	Hint     string `json:"hint,omitempty"`
}

func (s *session) newPatchTool() Tool {
	return newSandboxTool(s, "patch", "Edit files in the sandbox, and get a diff. Give path, old_string and new_string to replace text; "+
		`differences in whitespace are tolerated. Or give mode "patch" and patch to change several files at once. `+
		"A miss or an ambiguous match changes nothing.", EffectModify, patchFiles)
}

func patchFiles(ctx context.Context, p sandboxContext, args patchArgs) (res patchResult, err error) {
	isMultiFile := args.Mode == "patch" || args.Mode == "" && args.Patch != ""
	switch {
	case args.Patch != "" && (!isMultiFile || args.OldString != nil && *args.OldString != ""):
		err = errors.New(`give either patch with mode "patch", or old_string and new_string, but not both`)
	case isMultiFile && args.Patch == "":
		err = errors.New(`mode "patch" needs patch, from "*** Begin Patch" to "*** End Patch"`)
	case isMultiFile:
		res.Patched, err = p.files().Patch(ctx, p.project.mapPatch(args.Patch))
	case args.Path == "" || args.OldString == nil || args.NewString == nil:
		err = errors.New(`give path, old_string and new_string (which may be empty), or else mode "patch" and patch`)
	default:
		edit := berth.Edit{Path: p.project.mapPath(args.Path), Old: *args.OldString, New: *args.NewString, All: args.ReplaceAll}
		res.Patched, err = p.files().Edit(ctx, edit)
	}
	for i, c := range res.Files {
		if projectPath := p.project.mapPath(c.Path); projectPath != c.Path {
			return res, fmt.Errorf("the patch changed %s in the sandbox, which is outside the mounted project; repeat it with the path %s",
				c.Path, projectPath)
		}
		res.Files[i] = p.MaskFileChange(c)
	}
	res.Success = true
	res.NoChange = !slices.ContainsFunc(res.Files, func(c berth.FileChange) bool { return c.Action != "unchanged" })
	return fitPatch(res), err
}

// fitPatch truncates the diff, and then the list of files, to fit in a result.
func fitPatch(complete patchResult) patchResult {
	if measureJSON(complete) <= maxFields {
		return complete
	}
	res := complete
	res.Diff = ""
	res.DiffTruncated = true
	FitResult(len(complete.Files), func(fileCount int) any {
		res.Files = complete.Files[:fileCount]
		res.Hint = fmt.Sprintf("All changes were applied. %d of %d files are listed, and the diff is truncated.", fileCount, len(complete.Files))
		return res
	})
	lines := slices.Collect(strings.Lines(complete.Diff))
	FitResult(len(lines), func(lineCount int) any {
		res.Diff = strings.Join(lines[:lineCount], "")
		return res
	})
	return res
}

type searchArgs struct {
	Pattern    string `json:"pattern" jsonschema:"An RE2 regex, matched within a line; (?i) ignores case. For target files, a glob such as *.py or src/**/*.ts."`
	Target     string `json:"target,omitempty" enum:"content,files" jsonschema:"Default content."`
	Path       string `json:"path,omitempty" jsonschema:"Directory or file; default the working directory."`
	FileGlob   string `json:"file_glob,omitempty" jsonschema:"Search the content of these files only."`
	OutputMode string `json:"output_mode,omitempty" enum:"content,files_only,count"`
	Context    int    `json:"context,omitempty" min:"0" jsonschema:"Lines around each match."`
	Limit      int    `json:"limit,omitempty" min:"0" jsonschema:"Default 50."`
	Offset     int    `json:"offset,omitempty" min:"0"`
	Order      string `json:"order,omitempty" enum:"discovery,modified" jsonschema:"modified lists the newest files first."`
	NoIgnore   bool   `json:"no_ignore,omitempty" jsonschema:"Also search what .gitignore names."`
}

type searchMatch struct {
	Path    string   `json:"path"`
	Line    int      `json:"line"`
	Content string   `json:"content"`
	Before  []string `json:"before,omitempty"`
	After   []string `json:"after,omitempty"`
}

type searchResult struct {
	TotalCount int            `json:"total_count"`
	Matches    []searchMatch  `json:"matches,omitzero"`
	Files      []string       `json:"files,omitzero"`
	Counts     map[string]int `json:"counts,omitzero"`
	NextOffset int            `json:"next_offset,omitempty"`
	Hint       string         `json:"hint,omitempty"`
}

func (s *session) newSearchTool() Tool {
	return newSandboxTool(s, "search_files",
		"Search the content of files in the sandbox, or find files by name. Skips binary files and what .gitignore names.",
		EffectRead, searchFiles)
}

func searchFiles(ctx context.Context, p sandboxContext, args searchArgs) (res searchResult, err error) {
	q := berth.Query{
		Pattern: args.Pattern, Path: p.project.mapPath(args.Path), Glob: args.FileGlob, NoIgnore: args.NoIgnore,
		NewestFirst: args.Order == "modified", Context: args.Context, Offset: args.Offset, Limit: args.Limit,
	}
	switch {
	case args.Target == "files":
		q.Pattern = ""
		q.Glob = cmp.Or(args.Pattern, "*")
		res.Files = []string{}
	case args.Pattern == "":
		return res, errors.New(`pattern is empty; to list files, use target "files" and the pattern "*"`)
	case args.OutputMode == "files_only":
		q.ByFile = true
		res.Files = []string{}
	case args.OutputMode == "count":
		q.ByFile = true
		res.Counts = map[string]int{}
	default:
		res.Matches = []searchMatch{}
	}
	q.Glob = p.project.mapGlob(q.Glob)
	found, err := p.files().Search(ctx, q)
	if q.Pattern != "" && q.Pattern[0] == '*' && errors.Is(err, berth.ErrInvalid) {
		return res, fmt.Errorf(`%w. To find files by a glob, add target "files"`, err)
	}
	res.TotalCount = found.Total
	if found.Unreadable > 0 {
		res.Hint = fmt.Sprintf("%d files or directories could not be read.", found.Unreadable)
	} else if found.Total == 0 && args.Target == "files" && !strings.ContainsAny(q.Glob, "*?[{/") {
		res.Hint = "The pattern must fit a whole name; put * around a part of one."
	}
	if found.Total == 0 && found.Ignored > 0 {
		res.Hint = strings.TrimSpace(fmt.Sprintf("%s %d ignored files or directories were skipped; no_ignore searches them.", res.Hint, found.Ignored))
	}
	return fitSearch(res, found, args.Offset), err
}

// fitSearch adds to res the first matches of found that fit in a result. found starts at offset.
func fitSearch(res searchResult, found berth.Found, offset int) searchResult {
	build := func(matchCount int) any {
		res.setMatches(found.Matches[:matchCount])
		res.NextOffset = found.NextOffset
		if matchCount < len(found.Matches) {
			res.NextOffset = offset + matchCount
		}
		return res
	}
	if FitResult(len(found.Matches), build) > 0 || len(found.Matches) == 0 {
		return res
	}
	first := found.Matches[0]
	res.Hint = strings.TrimSpace(res.Hint + " The match has fewer lines of context than requested; read_file shows the others.")
	FitResult(max(len(first.Before), len(first.After)), func(lineCount int) any {
		found.Matches[0].Before = first.Before[max(0, len(first.Before)-lineCount):]
		found.Matches[0].After = first.After[:min(len(first.After), lineCount)]
		return build(1)
	})
	return res
}

// setMatches replaces the content of the one of Files, Counts and Matches that is not nil.
func (r *searchResult) setMatches(matches []berth.Match) {
	r.Files = r.Files[:0]
	r.Matches = r.Matches[:0]
	clear(r.Counts)
	for _, m := range matches {
		switch {
		case r.Files != nil:
			r.Files = append(r.Files, m.Path)
		case r.Counts != nil:
			r.Counts[m.Path] = m.Count
		default:
			r.Matches = append(r.Matches, searchMatch{m.Path, m.Line, m.Text, m.Before, m.After})
		}
	}
}
