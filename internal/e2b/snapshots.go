package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/e2b/template"
	"github.com/berth/berth/internal/manager"
)

// maxForkCount is E2B's limit.
const maxForkCount = 100

type snapshotInfo struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`
	sortKey    string
}

func newSnapshotInfo(snapshot template.Template) snapshotInfo {
	reference := snapshot.FormatReference()
	return snapshotInfo{SnapshotID: reference, Names: []string{reference}, sortKey: formatSortKey(snapshot.Created, reference)}
}

// createSnapshot stores the sandbox's files as a template, which outlasts the sandbox.
func (h *Handler) createSnapshot(w http.ResponseWriter, r *http.Request, source *sandbox) error {
	var request struct {
		Name   string `json:"name"`
		Memory bool   `json:"memory"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if request.Memory {
		return newUnsupportedError("memory in a snapshot", "omit the mode, or use 'filesystem', to save the files")
	}
	settings := source.state.Settings
	settings.SourceSandboxID = source.info.Task
	snapshot, err := h.templates.SaveSnapshot(r.Context(), source.client, cmp.Or(request.Name, newID()), settings)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusCreated, newSnapshotInfo(snapshot))
	return nil
}

func (h *Handler) listSnapshots(w http.ResponseWriter, r *http.Request) error {
	templates, err := h.templates.List(r.Context())
	if err != nil {
		return err
	}
	sandboxID := r.URL.Query().Get("sandboxID")
	name := strings.ToLower(r.URL.Query().Get("name"))
	var items []snapshotInfo
	for _, candidate := range templates {
		hasSource := candidate.SourceSandboxID != "" && (sandboxID == "" || sandboxID == candidate.SourceSandboxID)
		if hasSource && (name == "" || name == candidate.Name || name == candidate.FormatReference()) {
			items = append(items, newSnapshotInfo(candidate))
		}
	}
	return writePage(w, r, items, defaultPageSize, func(item snapshotInfo) string { return item.sortKey })
}

// forkResult has either a sandbox or an error.
type forkResult struct {
	Sandbox *connectionInfo `json:"sandbox,omitempty"`
	Error   *apiError       `json:"error,omitempty"`
}

// forkSandbox makes copies of the sandbox's files, all from one snapshot. Each succeeds or fails by itself.
func (h *Handler) forkSandbox(w http.ResponseWriter, r *http.Request, source *sandbox) error {
	request := struct {
		Timeout *int32 `json:"timeout"`
		Count   int    `json:"count"`
	}{Count: 1}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if request.Count < 1 || request.Count > maxForkCount {
		return newInvalidError("count is %d, and must be from 1 to %d", request.Count, maxForkCount)
	}
	state := source.state
	state.RequestMAC = ""
	state.PausedWithMemory = nil
	var err error
	if state.Timeout, err = parseTimeout(r, request.Timeout); err != nil {
		return err
	}
	results := make([]forkResult, request.Count)
	err = manager.WithTemporarySnapshot(r.Context(), source.client, func(snapshotName string) error {
		for index := range results {
			if err := r.Context().Err(); err != nil {
				return err
			}
			if fork, err := h.createFork(r.Context(), source, snapshotName, state.forNewSandbox()); err != nil {
				results[index].Error = classifyError(err)
			} else {
				results[index].Sandbox = &fork
			}
		}
		return r.Context().Err()
	})
	if err != nil { // no client gets the IDs
		for _, result := range results {
			if result.Sandbox != nil {
				err = errors.Join(err, h.removeSandbox(r.Context(), result.Sandbox.SandboxID))
			}
		}
		return err
	}
	writeJSON(w, http.StatusCreated, results)
	return nil
}

func (h *Handler) createFork(ctx context.Context, source *sandbox, snapshotName string, state sandboxState) (connectionInfo, error) {
	id := newID()
	metadata := newMetadataRequest(state, source.info.Labels, source.info.OnExpiry == berth.ExpiryPause)
	request := manager.ForkRequest{Snapshot: snapshotName, Env: buildEnv(id, state, nil), MetadataRequest: metadata}
	if _, err := h.manager.ForkSandbox(ctx, source.client, id, request); err != nil {
		return connectionInfo{}, err
	}
	return h.newConnectionInfo(id, state), h.completeOrRemove(ctx, id, state)
}
