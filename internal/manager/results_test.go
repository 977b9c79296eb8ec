package manager

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
)

func TestExecResultHasTheReleasedJSON(t *testing.T) {
	encoded, err := json.Marshal(NewExecResult(berth.Result{
		ExitCode: 3, Cwd: "/tmp", Duration: time.Second,
		Stdout: berth.Output{Text: "out", Size: 3}, Stderr: berth.Output{Text: "err", Size: 9, Truncated: true, Path: "/log"},
	}))
	requireNoError(t, err)
	assertEqual(t, string(encoded), `{"stdout":"out","stderr":"err","exit_code":3,"cwd":"/tmp","duration_ms":1000,"timed_out":false,`+
		`"truncated":true,"notices":[],"stdout_bytes":3,"stderr_bytes":9,"stderr_path":"/log"}`)
}

func TestMaskerHidesPathsNoticesAndErrors(t *testing.T) {
	mask := Masker(strings.NewReplacer("secret", "***").Replace)
	result := mask.MaskResult(berth.Result{Cwd: "/secret", Notices: []string{"a secret"}})
	assertEqual(t, result.Cwd+" "+result.Notices[0], "/*** a ***")
	assertEqual(t, mask.MaskJob(berth.Job{Cwd: "/secret"}).Cwd, "/***")
	change := mask.MaskFileChange(berth.FileChange{Path: "/secret/b", From: "/secret/a"})
	assertEqual(t, change, berth.FileChange{Path: "/***/b", From: "/***/a"})

	requireNoError(t, mask.MaskError(nil))
	err := mask.MaskError(fmt.Errorf("open /secret: %w", berth.ErrNotFound))
	assertEqual(t, strings.HasPrefix(err.Error(), "open /***: "), true)
	assertEqual(t, errors.Is(err, berth.ErrNotFound), true)
	assertEqual(t, errors.Unwrap(err), nil)
}
