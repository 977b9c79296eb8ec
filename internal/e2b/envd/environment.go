package envd

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/clip"
)

// maxEnvironmentBytes exceeds what the kernel passes to a program.
const maxEnvironmentBytes = 8 << 20

// getEnvironment answers with the variables that a process of the default user starts with.
func getEnvironment(w http.ResponseWriter, r *http.Request) error {
	spec := berth.JobSpec{Args: []string{"env", "-0"}, Stdin: []byte{}, Ephemeral: true}
	stream, err := newCaller(r.Context(), "").Client.StreamNewJob(r.Context(), spec, berth.StreamOptions{})
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	var output strings.Builder
	job, err := stream.Copy(&clip.Writer{W: &output, RemainingBytes: maxEnvironmentBytes, LimitErr: berth.ErrTooLarge}, io.Discard)
	if err != nil {
		return err
	}
	if job.ExitCode != 0 {
		return fmt.Errorf("`env -0` exited with code %d", job.ExitCode)
	}
	variables := map[string]string{}
	for pair := range strings.SplitSeq(output.String(), "\x00") {
		if name, value, isPair := strings.Cut(pair, "="); isPair {
			variables[name] = value
		}
	}
	writeJSON(w, http.StatusOK, variables)
	return nil
}
