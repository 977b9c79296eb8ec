package berth

import (
	"context"

	"github.com/berth/berth/internal/wire"
)

// Edit replaces text in a text file of up to 64 MiB.
type Edit struct {
	Path string
	// Old must be in the file once. If it is not there exactly, it may match
	// whole lines that differ in white space, and New then takes their
	// indentation. A newline in it matches LF or CRLF.
	Old, New string
	// All replaces every match.
	All bool
}

// Patched is what an edit or a patch did.
type Patched struct {
	Files []FileChange `json:"files"`
	// Diff is a unified diff. It is cut at about 64 KiB, and its lines at 2,000 bytes.
	Diff          string `json:"diff"`
	DiffTruncated bool   `json:"diff_truncated"`
	// Replacements counts the replaced matches.
	Replacements int `json:"replacements"`
	// Tolerant means that some text matched only when white space was ignored.
	Tolerant bool `json:"tolerant"`
}

// Edit changes only the bytes that differ, so the file keeps its BOM, line endings
// and encoding. It fails with ErrNoMatch or ErrAmbiguous rather than guess.
// Concurrent edits are serialized, so none overwrites another.
func (f Files) Edit(ctx context.Context, e Edit) (Patched, error) {
	if err := checkEditSize(len(e.Old) + len(e.New)); err != nil {
		return Patched{}, err
	}
	res, err := callAsUser(ctx, f, wire.EditFile, wire.EditRequest{
		PathRef: f.newPathRef(e.Path), Old: []byte(e.Old), New: []byte(e.New), All: e.All,
	})
	return f.recordPatch(e.Path, res, err)
}

// Patch adds, updates, moves and deletes files: all of them, or none. Hunks
// match as Edit's text does. The format is known as V4A:
//
//	*** Begin Patch
//	*** Update File: app.py
//	@@ def main():
//	-    run()
//	+    run(fast=True)
//	*** Add File: NOTES
//	+Runs fast.
//	*** End Patch
//
// A hunk with @@ lines applies at the first match after them. Any other must match exactly once after the previous hunk.
// "*** End of File" anchors a hunk to the end, and "*** Move File: OLD -> NEW" moves a file. Adding or moving onto an existing file fails.
//
// If the sandbox is killed during a patch, its next start rolls that back, except in files that have been edited since.
// That does not happen after Reset or Remove, or in a private sandbox.
func (f Files) Patch(ctx context.Context, patch string) (Patched, error) {
	if err := checkEditSize(len(patch)); err != nil {
		return Patched{}, err
	}
	request := wire.PatchRequest{PathRef: f.newPathRef(""), Text: []byte(patch)}
	res, err := callAsUser(ctx, f, wire.PatchFiles, request)
	return f.recordPatch("", res, err)
}

func checkEditSize(size int) error {
	if size > wire.MaxEditText {
		return wire.Errorf(wire.TooLarge, "the text is %d bytes, and the limit is %d; split it, or write the whole file", size, wire.MaxEditText)
	}
	return nil
}

func (f Files) recordPatch(path string, res wire.PatchResult, err error) (Patched, error) {
	if err != nil {
		return Patched{}, f.recordFailure("patch", []byte(path), err)
	}
	p := Patched{Diff: res.Diff, DiffTruncated: res.DiffCut, Replacements: res.Replacements, Tolerant: res.Tolerant}
	for _, change := range res.Files {
		p.Files = append(p.Files, f.recordWrite("patch", change))
	}
	return p, nil
}
