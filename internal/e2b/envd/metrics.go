package envd

import (
	"net/http"

	"github.com/berth/berth/internal/e2b/endpoint"
	"github.com/berth/berth/internal/manager"
)

type metricsResponse struct {
	Timestamp      int64   `json:"ts"`
	CPUCount       int     `json:"cpu_count"`
	CPUUsedPercent float64 `json:"cpu_used_pct"`
	MemoryTotal    int64   `json:"mem_total"`
	MemoryUsed     int64   `json:"mem_used"`
	DiskTotal      int64   `json:"disk_total"`
	DiskUsed       int64   `json:"disk_used"`
}

// newMetricsHandler returns the route that answers with a sandbox's latest sample.
func newMetricsHandler(m *manager.Manager) restHandler {
	return func(w http.ResponseWriter, r *http.Request) error {
		sandbox := endpoint.FromContext(r.Context())
		samples, err := m.ReadMetrics(r.Context(), manager.Address{Task: sandbox.ID})
		if err != nil {
			return err
		}
		if len(samples) == 0 {
			return errSandboxStopped
		}
		latest := samples[len(samples)-1]
		writeJSON(w, http.StatusOK, metricsResponse{
			Timestamp: latest.Time.Unix(), CPUCount: sandbox.CPUCount, CPUUsedPercent: 100 * latest.CPU / float64(sandbox.CPUCount),
			MemoryTotal: int64(sandbox.MemoryMB) << 20, MemoryUsed: latest.MemoryBytes,
			DiskTotal: int64(sandbox.DiskMB) << 20, DiskUsed: latest.DiskBytes,
		})
		return nil
	}
}
