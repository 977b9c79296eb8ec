package manager

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/store"
)

// CheckFallback is sandbox.Client.CheckFallback for the sandbox that options select.
func CheckFallback(options berth.Options) error {
	client, err := sandbox.LoadClient(withoutWarnings(options), sandbox.ExistingOnly)
	if err != nil {
		return nil // the operation itself reports it
	}
	return client.CheckFallback()
}

// ExplainMissingSandbox replaces an error about a task without a sandbox with one that names the projects in which the task has one.
// It returns any other error unchanged.
func ExplainMissingSandbox(options berth.Options, err error) error {
	missing, isMissing := errors.AsType[*store.NotFoundError](err)
	if !isMissing {
		return err
	}
	profile, loadErr := sandbox.LoadProfile(withoutWarnings(options))
	if loadErr != nil {
		return err
	}
	records, _ := store.ListRecords(profile.Config) // a damaged record hides no other
	var projectDirs []string
	for _, record := range records {
		if record.Exists() && !record.Sandbox.Private && record.Identity.Task == missing.Task && record.Identity.Mount != "" {
			projectDirs = append(projectDirs, record.Identity.Mount)
		}
	}
	if len(projectDirs) == 0 {
		return err
	}
	slices.Sort(projectDirs)
	return fmt.Errorf("%w for task %.80q in this directory; run the command in a project that has one: %.500s",
		berth.ErrNoSandbox, missing.Task, strings.Join(projectDirs, ", "))
}
