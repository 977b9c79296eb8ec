package maintenance

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/workspace"
)

// Level is how much a Finding matters.
type Level string

// The levels of a Finding.
const (
	OK Level = "ok"
	// Skipped means that a check was not run.
	Skipped Level = "skip"
	// Warning means that Berth works, with less than it could do.
	Warning Level = "warn"
	// Failure means that the sandboxes that the settings describe cannot run.
	Failure Level = "fail"
)

// The values of Finding.Area, apart from the backends' names.
const (
	areaConfig    = "config"
	areaGuest     = "guest"
	areaSandboxes = "sandboxes"
	areaDisk      = "disk"
)

// Finding is the result of one of Diagnose's checks.
type Finding struct {
	Level Level `json:"level"`
	// Area is "config", "guest", "sandboxes", "disk" or a backend's name.
	Area string `json:"area"`
	Text string `json:"text"`
	// Bytes is the size of what a finding about disk describes.
	Bytes int64  `json:"bytes,omitempty"`
	Fix   string `json:"fix,omitempty"`
}

// Diagnose checks a profile's settings, the backends, their limits and the use of disk, and
// repairs mounted repositories. It changes no sandbox, and contacts a remote backend only
// if that is the selected one or has a sandbox. It fails only if there is no such profile.
func Diagnose(ctx context.Context, options sandbox.Options) (findings []Finding, err error) {
	if _, err := config.FindHome(options.Home, options.Profile); err != nil {
		return nil, err
	}
	options.Warn = func(text string) {
		findings = append(findings, Finding{Level: Warning, Area: areaConfig, Text: text, Fix: "correct or delete it"})
	}
	profile, settings, spec, err := loadSettings(options)
	if err != nil {
		return append(findings, Finding{Level: Failure, Area: areaConfig, Text: err.Error(), Fix: "correct it, then run this again"}), nil
	}
	findings = append(findings, checkHome(settings), checkGuest(ctx, profile.NewHost(settings)))
	records, err := store.ListRecords(settings)
	if err != nil {
		const fix = "restore the file, or move its directory away"
		findings = append(findings, Finding{Level: Failure, Area: areaSandboxes, Text: err.Error(), Fix: fix})
	}
	withOptions := sandbox.Profile{Config: settings, Backends: profile.Backends}
	return slices.Concat(findings, repairProjects(profile, records), checkBackends(ctx, withOptions, spec, records),
		checkDisk(ctx, profile, records)), ctx.Err()
}

func loadSettings(options sandbox.Options) (profile sandbox.Profile, settings *config.Config, spec backend.Spec, err error) {
	if profile, err = sandbox.LoadProfile(options); err != nil {
		return profile, nil, spec, err
	}
	profile.Options.Warn = nil
	if settings, _, err = profile.ApplyOptions(); err != nil {
		return profile, nil, spec, err
	}
	spec, err = sandbox.BuildSpec(settings, "")
	if err == nil {
		err = settings.CheckNetworkIntent()
	}
	return profile, settings, spec, err
}

func checkHome(settings *config.Config) Finding {
	root := settings.Root
	if info, err := os.Stat(root); err == nil && info.Mode().Perm()&0o077 != 0 {
		return Finding{Level: Warning, Area: areaConfig, Text: "other users can look into " + root, Fix: "run `chmod 700 " + root + "`"}
	}
	return Finding{Level: OK, Area: areaConfig, Text: "profile " + settings.Profile + " in " + settings.Dir()}
}

func checkGuest(ctx context.Context, host backend.Host) Finding {
	path, err := host.Guest(ctx, "linux", runtime.GOARCH)
	if err == nil && runtime.GOOS == "linux" {
		_, err = host.Egress(ctx)
	}
	if err != nil {
		return Finding{Level: Failure, Area: areaGuest, Text: err.Error(), Fix: "install a release of Berth, which has its guest built in"}
	}
	return Finding{Level: OK, Area: areaGuest, Text: path}
}

// repairProjects cleans the repository that contains the caller's directory, and the project of each record.
func repairProjects(profile sandbox.Profile, records []*store.Record) (findings []Finding) {
	projects := []string{workspace.FindRepository(profile.Options.Dir)}
	for _, record := range records {
		projects = append(projects, record.Sandbox.Spec.Project)
	}
	slices.Sort(projects)
	for _, project := range slices.Compact(projects) {
		switch isRepaired, err := sandbox.CleanProject(profile.Config, project); {
		case err != nil:
			const fix = "run `berth doctor` there as its owner"
			findings = append(findings, Finding{Level: Warning, Area: areaSandboxes, Text: err.Error(), Fix: fix})
		case isRepaired:
			text := fmt.Sprintf("repaired the repository in %s, which libgit2 could not open", project)
			findings = append(findings, Finding{Level: OK, Area: areaSandboxes, Text: text})
		}
	}
	return findings
}
