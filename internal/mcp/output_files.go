package mcp

import (
	"context"
	"crypto/rand"
	"path"
	"slices"
	"strings"

	"github.com/berth/berth"
)

// The guest saves output that is too long as bytes. These files hold output that is too long only as JSON.
const (
	outputDirectory = "/tmp"
	outputPrefix    = "berth-output-"
	outputSuffix    = ".log"
	// maxOutputFiles is how many of them a sandbox keeps, whichever sessions wrote them.
	maxOutputFiles = 100
)

// saveOutput writes text to a new file in the sandbox. It returns the path, or "" if the file cannot be written.
func saveOutput(ctx context.Context, files berth.Files, text string) string {
	deleteOldOutputs(ctx, files)
	filePath := path.Join(outputDirectory, outputPrefix+strings.ToLower(rand.Text()[:12])+outputSuffix)
	if _, err := files.Write(ctx, filePath, strings.NewReader(text), berth.WriteOptions{Mode: 0o600, CreateOnly: true}); err != nil {
		return ""
	}
	return filePath
}

// deleteOldOutputs deletes the oldest files, so that one more fits in maxOutputFiles. A failure is retried by the next call.
func deleteOldOutputs(ctx context.Context, files berth.Files) {
	saved := listSavedOutputs(ctx, files)
	slices.SortFunc(saved, func(a, b berth.FileInfo) int { return a.ModTime.Compare(b.ModTime) })
	for _, file := range saved[:max(0, len(saved)-maxOutputFiles+1)] {
		_, _ = files.Remove(ctx, path.Join(outputDirectory, file.Path), berth.RemoveFileOptions{})
	}
}

func listSavedOutputs(ctx context.Context, files berth.Files) (saved []berth.FileInfo) {
	for offset := 0; ; {
		entries, total, err := files.List(ctx, outputDirectory, offset, 0)
		for _, entry := range entries {
			if entry.Mode.IsRegular() && isOutputName(entry.Path) {
				saved = append(saved, entry)
			}
		}
		offset += len(entries)
		if err != nil || len(entries) == 0 || offset >= total {
			return saved
		}
	}
}

// isOutputName reports whether saveOutput could have chosen name.
func isOutputName(name string) bool {
	matched, _ := path.Match(outputPrefix+strings.Repeat("[a-z2-7]", 12)+outputSuffix, name) // the pattern is valid
	return matched
}
