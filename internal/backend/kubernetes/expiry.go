package kubernetes

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
)

// A StatefulSet has no deadline. So a sandbox's objects get an owner that has one: a Job with no pods, which the cluster
// deletes after activeDeadlineSeconds. Its garbage collector then deletes the objects.

const (
	// labelExpires is on such a Job, and holds the sandbox's name.
	labelExpires = "berth-expires"
	// expiryGracePeriod lets the host remove the sandbox first, if it is there.
	expiryGracePeriod = 10 * time.Second
)

// SetDeadline implements backend.Expirer. It replaces the Job, and deletes the old one only once that owns nothing.
func (b *Backend) SetDeadline(ctx context.Context, s *backend.Sandbox, deadline time.Time) error {
	if s.DriverState == nil {
		return nil
	}
	state, k, err := b.loadDriverState(ctx, s)
	if err != nil {
		return err
	}
	dependents, err := k.listObjects(ctx, "statefulsets,persistentvolumeclaims", buildNameSelector(state.Name, state.StorageOwner))
	if err != nil {
		return err
	}
	var owners []fields
	oldJobsSelector := "--selector=" + labelExpires + "=" + state.Name
	if !deadline.IsZero() && len(dependents) > 0 {
		job, err := k.createExpiryJob(ctx, buildExpiryJob(state.Name, s.Spec.Image, time.Until(deadline)))
		if err != nil {
			return fmt.Errorf("create the Job that enforces the TTL: %w", err)
		}
		owners = []fields{{"apiVersion": "batch/v1", "kind": "Job", "name": job.Metadata.Name, "uid": job.Metadata.UID}}
		oldJobsSelector += "," + labelName + "!=" + job.Metadata.Name
	}
	if err := k.setOwners(ctx, dependents, owners); err != nil {
		return fmt.Errorf("set the TTL of %s in the cluster: %w", state.Name, err)
	}
	return k.deleteObjects(ctx, "jobs", oldJobsSelector)
}

func buildExpiryJob(sandboxName, image string, remaining time.Duration) fields {
	name := fmt.Sprintf("%.48s-%x", sandboxName, time.Now().UnixMilli())
	pod := fields{"restartPolicy": "Never", "containers": []fields{{"name": "unused", "image": image}}}
	return fields{
		"apiVersion": "batch/v1", "kind": "Job",
		"metadata": fields{"name": name, "labels": fields{"berth": "1", labelName: name, labelExpires: sandboxName}},
		"spec": fields{
			"parallelism": 0, "completions": 1, "ttlSecondsAfterFinished": 0, "template": fields{"spec": pod},
			"activeDeadlineSeconds": int64((max(remaining, 0) + expiryGracePeriod) / time.Second),
		},
	}
}

func (k kubectl) createExpiryJob(ctx context.Context, manifest fields) (job object, err error) {
	data, err := json.Marshal(manifest)
	if err != nil {
		return job, err
	}
	err = k.runAndDecode(ctx, bytes.NewReader(data), &job, "create", "--validate=false", "--filename=-")
	return job, err
}

// setOwners replaces the owners of dependents.
func (k kubectl) setOwners(ctx context.Context, dependents objects, owners []fields) error {
	patch, err := json.Marshal(fields{"metadata": fields{"ownerReferences": owners}})
	if err != nil || len(dependents) == 0 {
		return err
	}
	var names []string
	for _, dependent := range dependents {
		names = append(names, strings.ToLower(dependent.Kind)+"/"+dependent.Metadata.Name)
	}
	return k.run(ctx, queryTimeout, nil, nil, slices.Concat([]string{"patch", "--type=merge", "--patch=" + string(patch)}, names)...)
}
