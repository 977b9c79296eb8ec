package projectcopy

import "testing"

func TestApplyRefusesUnresolvedMarkers(t *testing.T) {
	for name, lineEnd := range map[string]string{"LF": `\n`, "CRLF": `\r\n`} {
		t.Run(name, func(t *testing.T) {
			f := newCopiedFixture(t, `printf 'base`+lineEnd+`' > a`)
			f.runInCopy(`printf 'sandbox` + lineEnd + `' > a; echo new > new`)
			f.runOnHost(`printf 'host` + lineEnd + `' > a`)
			requireEqual(t, formatResult(f.Sync(t.Context(), true)), "modified a; conflict a")
			before := readTree(t, f.hostDir)
			requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "conflict a")
			requireSameTree(t, readTree(t, f.hostDir), before)
			f.runInCopy("echo resolved > a")
			requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "modified a; added new")
		})
	}
}

func TestApplyAcceptsMarkersThatTheBaselineHas(t *testing.T) {
	f := newCopiedFixture(t, `echo '<<<<<<< sandbox' > a`)
	f.runInCopy("echo more >> a")
	requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "modified a")
}

func TestApplyFollowsARenameOnTheHost(t *testing.T) {
	f := newCopiedFixture(t, initRepository)
	f.runOnHost("rm a; { echo first; seq 2 20; } > z")
	for _, line := range []string{"21", "22"} {
		f.runInCopy("echo " + line + " >> a")
		requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "modified z")
		requireEqual(t, f.runOnHost("test ! -e a; sed -n '1p;$p' z"), "first\n"+line+"\n")
	}
	requireEqual(t, formatResult(f.Sync(t.Context(), false)), "renamed a z")
	requireSameTree(t, readTree(t, f.guestDir), readTree(t, f.hostDir))
}

func TestSyncFollowsARenameInTheSandbox(t *testing.T) {
	f := newCopiedFixture(t, initRepository)
	f.runInCopy("mv a z; echo sandbox >> z")
	f.runOnHost("{ echo first; seq 2 20; } > a")
	requireEqual(t, formatResult(f.Sync(t.Context(), false)), "modified z")
	f.runOnHost("echo host >> a")
	requireEqual(t, formatResult(f.Sync(t.Context(), false)), "conflict z")
	requireEqual(t, formatResult(f.Sync(t.Context(), true)), "modified z; conflict z")
	requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "conflict z")
	f.runInCopy("grep -v '^[<=>]' z > resolved; mv resolved z")
	requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "renamed a z")
	requireEqual(t, f.runOnHost("head -n 1 z; tail -n 2 z"), "first\nsandbox\nhost\n")
}

func TestEmptyFilesAreNotMergedAsRenames(t *testing.T) {
	f := newCopiedFixture(t, "touch a b")
	f.runOnHost("rm a; touch unrelated; echo host > b")
	f.runInCopy("echo sandbox > a; rm b; touch other")
	requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "conflict a; conflict b")
}

func TestDeletionOfASyncedFileIsAChange(t *testing.T) {
	f := newCopiedFixture(t, "echo 1 > edited")
	f.runOnHost("echo 2 >> edited; echo 3 > added")
	requireEqual(t, formatResult(f.Sync(t.Context(), false)), "added added; modified edited")
	f.runInCopy("rm added edited")
	requireEqual(t, formatResult(f.Apply(t.Context(), nil)), "deleted added; deleted edited")
}
