package cli

import (
	"fmt"
	"strings"
)

// explainDockerUsage returns err with Berth's equivalent, if the failed command line has a verb or a -p PORT:PORT of Docker's.
func explainDockerUsage(verbName, profile string, err error) error {
	if hint := findDockerVerbHint(verbName); hint != "" {
		return fmt.Errorf("unknown command %q; %s", verbName, hint)
	}
	if strings.Contains(profile, ":") && strings.Trim(profile, "0123456789:.") == "" {
		return fmt.Errorf("%w; -p selects a profile, and `berth forward` forwards a port", err)
	}
	return err
}

// findDockerVerbHint returns the equivalent of a verb that Docker has and Berth lacks, or "" for any other name.
func findDockerVerbHint(verbName string) string {
	switch verbName {
	case "ps":
		return "`berth ls` lists sandboxes"
	case "start", "restart":
		return "`berth stop` stops a sandbox, and the next command, such as `berth exec true`, starts it"
	case "kill":
		return "`berth stop` terminates a sandbox's processes, and `berth jobs kill` those of a job"
	case "unpause":
		return "`berth resume` continues a paused sandbox"
	case "stats":
		return "`berth dashboard` shows a sandbox's CPU and memory usage"
	case "commit":
		return "`berth snapshot save` saves a sandbox, and `berth snapshot export` makes that an image"
	case "images":
		return "`berth image ls` lists images"
	case "rmi":
		return "`berth image rm` deletes an image"
	case "load":
		return "`berth image import` reads an image's archive"
	case "pull", "push", "save":
		return "use `berth image " + verbName + "`"
	}
	return ""
}
