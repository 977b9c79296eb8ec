package maintenance

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/store"
)

// backendCheck is the check of one backend.
type backendCheck struct {
	name    string
	profile sandbox.Profile
	spec    backend.Spec
	// isSelected means that new sandboxes run on it, and isInUse that an existing one does.
	isSelected, isInUse bool
}

func checkBackends(ctx context.Context, profile sandbox.Profile, spec backend.Spec, records []*store.Record) []Finding {
	selected, err := profile.Backends.SelectBackend(ctx, profile.NewHost(profile.Config))
	selection := Finding{Level: OK, Area: areaConfig, Text: "new sandboxes run on " + selected}
	if err != nil {
		const fix = "see to docker or native below"
		selection = Finding{Level: Failure, Area: areaConfig, Text: "no backend can be chosen for a new sandbox", Fix: fix}
	}
	names := profile.Backends.ListNames()
	findingsByBackend := make([][]Finding, len(names))
	var checks sync.WaitGroup
	for i, name := range names {
		isInUse := slices.ContainsFunc(records, func(record *store.Record) bool { return record.Backend == name && record.Exists() })
		check := backendCheck{name: name, profile: profile, spec: spec, isSelected: name == selected, isInUse: isInUse}
		checks.Go(func() { findingsByBackend[i] = check.run(ctx) })
	}
	checks.Wait()
	return slices.Insert(slices.Concat(findingsByBackend...), 0, selection)
}

func (c backendCheck) run(ctx context.Context) []Finding {
	driver, err := c.profile.NewBackend(c.name)
	health := backend.Health{Summary: "answers"}
	checker, isChecker := driver.(backend.HealthChecker)
	isRequired := c.isSelected || c.isInUse
	switch {
	case err != nil:
	case isChecker && (isRequired || driver.Capabilities(c.spec).CheckedByDefault):
		health, err = checker.CheckHealth(ctx, c.spec)
	case isRequired:
		id := store.Identity{Home: c.profile.Config.Home, BaseDir: c.profile.Config.SandboxDir(), Task: "doctor"}
		_, err = driver.Find(ctx, &id.NewPrivate().NewRecord(store.PhaseCreating).Sandbox)
	default:
		return []Finding{{Level: Skipped, Area: c.name, Text: "not in use; `berth doctor --backend " + c.name + "` checks it"}}
	}
	if err != nil {
		return []Finding{c.describeFailure(err)}
	}
	findings := []Finding{{Level: OK, Area: c.name, Text: health.Summary}}
	for _, detail := range health.Details {
		findings = append(findings, Finding{Level: OK, Area: c.name, Text: detail})
	}
	if isChecker {
		findings = append(findings, c.describeLimits(health.UnenforcedLimits)...)
	}
	if sweeper, isSweeper := driver.(backend.Sweeper); isSweeper {
		health.Problems = append(health.Problems, listUnclaimed(ctx, c.profile.Config, sweeper)...)
	}
	for _, problem := range health.Problems {
		findings = append(findings, Finding{Level: Warning, Area: c.name, Text: problem.What, Fix: problem.Fix})
	}
	return findings
}

func (c backendCheck) describeFailure(err error) Finding {
	const defaultFix = "start it and let this user reach it, or choose another backend with `berth config set backend`"
	// Each backend's errors end with the next step, if it knows one.
	text, fix, _ := strings.Cut(strings.TrimPrefix(err.Error(), backend.ErrUnavailable.Error()+": "), "; ")
	finding := Finding{Level: Warning, Area: c.name, Text: text, Fix: cmp.Or(fix, defaultFix)}
	if c.isSelected || c.isInUse {
		finding.Level = Failure
	}
	return finding
}

func (c backendCheck) describeLimits(unenforced map[string]backend.Problem) (findings []Finding) {
	var enforcedNames []string
	for _, key := range backend.LimitKeys {
		name := strings.TrimPrefix(key, "terminal.")
		problem, isUnenforced := unenforced[key]
		if !isUnenforced {
			enforcedNames = append(enforcedNames, name)
			continue
		}
		finding := Finding{Level: Warning, Area: c.name, Text: strings.TrimSuffix(name+" is not enforced: "+problem.What, ": "), Fix: problem.Fix}
		if _, err := c.spec.FilterEnforceableLimits(map[string]string{key: problem.What}); err != nil && c.isSelected {
			finding.Level = Failure
			finding.Fix = strings.TrimSuffix("unset it, or "+problem.Fix, ", or ")
		} else if problem.What == "" {
			continue
		}
		findings = append(findings, finding)
	}
	if len(enforcedNames) > 0 {
		findings = slices.Insert(findings, 0, Finding{Level: OK, Area: c.name, Text: "enforces " + strings.Join(enforcedNames, ", ")})
	}
	return findings
}

// listUnclaimed finds nothing unless it can read the records of every profile.
func listUnclaimed(ctx context.Context, profile *config.Config, sweeper backend.Sweeper) []backend.Problem {
	records, err := store.ListRecordsOfAllProfiles(profile)
	if err != nil {
		return nil
	}
	var instanceIDs, snapshotDirs []string
	for _, record := range records {
		instanceIDs = append(instanceIDs, record.Sandbox.InstanceID)
		snapshotDirs = append(snapshotDirs, fstree.ListSubdirs(record.SnapshotsDir())...)
	}
	problems, _ := sweeper.ListUnclaimed(ctx, instanceIDs, snapshotDirs) // the engine has just answered
	return problems
}
