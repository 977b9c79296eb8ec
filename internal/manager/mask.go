package manager

import (
	"errors"

	"github.com/berth/berth"
)

// Masker hides secrets in the parts of results that the guest does not mask: paths, notices and errors.
// The function is a sandbox's Mask method.
type Masker func(text string) string

// MaskTexts masks each of texts in place, and returns them.
func (mask Masker) MaskTexts(texts []string) []string {
	for index, text := range texts {
		texts[index] = mask(text)
	}
	return texts
}

// MaskResult masks a command's directory and notices. berth.Command.Mask masks its output.
func (mask Masker) MaskResult(result berth.Result) berth.Result {
	result.Cwd = mask(result.Cwd)
	result.Notices = mask.MaskTexts(result.Notices)
	return result
}

// MaskJob masks a job's directory.
func (mask Masker) MaskJob(job berth.Job) berth.Job {
	job.Cwd = mask(job.Cwd)
	return job
}

// MaskFileChange masks the paths of a change.
func (mask Masker) MaskFileChange(change berth.FileChange) berth.FileChange {
	change.Path = mask(change.Path)
	change.From = mask(change.From)
	return change
}

// MaskPatched masks the paths of an edit's changes.
func (mask Masker) MaskPatched(patched berth.Patched) berth.Patched {
	for index, change := range patched.Files {
		patched.Files[index] = mask.MaskFileChange(change)
	}
	return patched
}

// MaskError masks the message of err, which may be nil. errors.Is matches the result as it does err.
func (mask Masker) MaskError(err error) error {
	if err == nil {
		return nil
	}
	return &maskedError{message: mask(err.Error()), cause: err}
}

// maskedError has no Unwrap method, so that no caller can read the unmasked message.
type maskedError struct {
	message string
	cause   error
}

func (e *maskedError) Error() string        { return e.message }
func (e *maskedError) Is(target error) bool { return errors.Is(e.cause, target) }
