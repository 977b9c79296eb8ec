package kanban

import (
	"cmp"

	"github.com/ncruces/go-sqlite3"
)

// unreconciled matches the runs whose workers a dispatcher must reconcile.
const unreconciled = "worker IN ('pending', 'starting', 'live', 'exited')"

// ListUnreconciled names the tasks that have a worker to start, watch or clean up after.
func (tx *Tx) ListUnreconciled() []string {
	return tx.queryTexts("SELECT DISTINCT +task_id FROM runs WHERE " + unreconciled)
}

// NextUnreconciled is the run of a task whose worker is reconciled first: one that may be running, or else the oldest.
// Runs share their sandboxes, so cleaning up after an earlier run would destroy a running worker's log and commits.
func (tx *Tx) NextUnreconciled(task string) (Run, bool) {
	const order = " ORDER BY worker IN ('starting', 'live') DESC, id LIMIT 1"
	for _, run := range queryRecords[Run](tx, "runs WHERE task_id = ? AND +"+unreconciled+order, task) {
		return run, true
	}
	return Run{}, false
}

// GetRun returns a run, or the zero Run.
func (tx *Tx) GetRun(id int64) Run {
	for _, run := range queryRecords[Run](tx, "runs WHERE id = ?", id) {
		return run
	}
	return Run{}
}

// SetWorker records that a worker entered a new state.
func (tx *Tx) SetWorker(run int64, to Worker) {
	tx.exec("UPDATE runs SET worker = ? WHERE id = ?", to, run)
}

// BeginWorker records that a run's worker is about to be started, unless the run has ended.
func (tx *Tx) BeginWorker(run, logOffset int64) bool {
	return tx.execAndCount("UPDATE runs SET worker = 'starting', log_offset = ? WHERE id = ? AND worker = 'pending' AND ended_at = 0",
		logOffset, run) > 0
}

// RecordSpawn records that a run's worker has started. workspace is its path on the host, if it has one.
func (tx *Tx) RecordSpawn(run Run, job string, pid int, workspace string) {
	tx.exec("UPDATE runs SET worker = 'live', job_id = ?, seen_at = ? WHERE id = ?", job, tx.Now, run.ID)
	tx.exec("UPDATE tasks SET workspace_path = ? WHERE id = ?", workspace, run.TaskID)
	// The time that it took to start, such as a long pull, is not silence.
	tx.exec("UPDATE tasks SET last_heartbeat_at = ?, worker_pid = ? WHERE id = ? AND current_run_id = ?", tx.Now, pid, run.TaskID, run.ID)
	tx.RecordEvent(run.TaskID, run.ID, "spawned", Payload{"job": job, "pid": pid, "profile": run.Profile, "workspace": workspace})
}

// WorkerStatus is a worker's state, as its sandbox reports it.
type WorkerStatus struct {
	Exited bool
	// ExitedAt is the time of the exit by the sandbox's clock, or 0 if it is unknown.
	ExitedAt int64
	// ExitCode is nil if the worker was lost with its sandbox.
	ExitCode    *int
	TimedOut    bool
	LastOutput  string
	OutputBytes int64
}

// RecordWorkerStatus stores the status of a run's worker. A live one keeps its claim, and new output counts as a heartbeat.
func (tx *Tx) RecordWorkerStatus(id int64, s WorkerStatus) {
	run := tx.GetRun(id)
	if !run.Worker.MayBeAlive() {
		return
	}
	printed := s.OutputBytes > run.OutputBytes
	run.SeenAt = tx.Now
	run.OutputBytes = s.OutputBytes
	if s.Exited {
		run.SeenAt = min(max(cmp.Or(s.ExitedAt, tx.Now), run.StartedAt), tx.Now) // a remote clock may be skewed
		run.Worker = WorkerExited
		run.ExitCode = s.ExitCode
		run.TimedOut = s.TimedOut
		run.LastOutput = s.LastOutput
		tx.RecordEvent(run.TaskID, id, "worker_exited", Payload{"exit_code": s.ExitCode})
	}
	saveRecord(tx, "runs", &run)
	t, err := tx.GetOwnedTask(run.TaskID, id)
	if err != nil || s.Exited {
		return
	}
	if printed {
		t.LastHeartbeatAt = tx.Now
		saveRecord(tx, "tasks", &t)
	}
	if t.ClaimExpires-tx.Now <= run.ClaimTTL/2 {
		tx.renewClaim(&t, "claim_extended", Payload{})
	}
}

// ActiveTask is a running task with its run.
type ActiveTask struct {
	Task Task
	Run  Run
	// Waits means that the task has been given a parent that is unfinished.
	Waits bool
}

// ListActive returns the running tasks.
func (tx *Tx) ListActive() []ActiveTask {
	var all []ActiveTask
	for _, t := range queryRecords[Task](tx, "tasks WHERE status = 'running' ORDER BY priority DESC, seq") {
		all = append(all, ActiveTask{t, tx.GetRun(t.CurrentRunID), tx.UnfinishedParent(t.ID) != ""})
	}
	return all
}

// Load counts running tasks.
type Load struct {
	Total, Triage int
	ByProfile     map[string]int
}

// CountRunning counts the board's running tasks.
func (tx *Tx) CountRunning() Load {
	load := Load{ByProfile: map[string]int{}}
	tx.forEachRow("SELECT profile, claimed_from = 'triage' FROM tasks CROSS JOIN runs ON runs.id = current_run_id WHERE status = 'running'",
		nil, func(row *sqlite3.Stmt) {
			load.Total++
			load.Triage += row.ColumnInt(1)
			load.ByProfile[row.ColumnText(0)]++
		})
	return load
}

// QueuedTask is what a dispatcher needs to know of a waiting task.
type QueuedTask struct {
	ID, Assignee string
	HasCommand   bool
}

// hasNoPendingParent matches the tasks that wait for no parent.
const hasNoPendingParent = `NOT EXISTS (SELECT 1 FROM links CROSS JOIN tasks p ON p.id = parent_id
	WHERE child_id = tasks.id AND p.status NOT IN ('done', 'archived'))`

// ListQueued returns the tasks of one status that could be claimed, in the order of dispatch.
func (tx *Tx) ListQueued(status Status) []QueuedTask {
	where := "status = ?"
	if status != Ready {
		where += " AND NOT " + needsManualAction + " AND " + hasNoPendingParent
	}
	var queue []QueuedTask
	var assignee string // most rows repeat it, so it is seldom copied
	tx.forEachRow("SELECT id, assignee, command != '' FROM tasks WHERE "+where+" ORDER BY priority DESC, seq", []any{status},
		func(row *sqlite3.Stmt) {
			if name := row.ColumnRawText(1); string(name) != assignee {
				assignee = string(name)
			}
			queue = append(queue, QueuedTask{row.ColumnText(0), assignee, row.ColumnBool(2)})
		})
	return queue
}

// The reasons for a hold that ends with a worker, and not at a time.
const (
	HoldWorkerAlive = "previous_worker_alive"
	HoldBranch      = "parent_branch_pending"
)

// ListHoldReasons gives the reason for each task that may not start yet.
func (tx *Tx) ListHoldReasons() map[string]string {
	holds := map[string]string{}
	add := func(row *sqlite3.Stmt) { holds[row.ColumnText(0)] = row.ColumnText(1) }
	tx.forEachRow(`SELECT child_id, ? FROM runs CROSS JOIN tasks ON tasks.id = task_id CROSS JOIN links ON parent_id = task_id
		WHERE worker IN ('starting', 'live') AND ended_at > 0 AND workspace_kind = 'worktree'`, []any{HoldBranch}, add)
	tx.forEachRow("SELECT task_id, ? FROM runs WHERE worker IN ('pending', 'starting', 'live')", []any{HoldWorkerAlive}, add)
	tx.forEachRow("SELECT id, hold_reason FROM tasks WHERE hold_until > 0 AND hold_until > ?", []any{tx.Now}, add)
	return holds
}

// NextRelease is when the next hold ends, or 0.
func (tx *Tx) NextRelease() int64 {
	return tx.queryNumber("SELECT min(hold_until) FROM tasks WHERE hold_until > 0 AND hold_until > ?", tx.Now)
}

// IsQuiescent reports whether none of the tasks, or with none given of the board,
// will move again without a person, and their workers are cleaned up. dispatchedStatuses
// lists the statuses, besides Ready and Running, from which a dispatcher takes tasks.
// stalledIDs are queued tasks that no dispatcher can start.
func (tx *Tx) IsQuiescent(ids []string, dispatchedStatuses []Status, stalledIDs ...string) bool {
	const isDispatchable = "(status IN ('ready', 'running') OR status IN (SELECT value FROM json_each(?1)) AND NOT " +
		needsManualAction + " AND " + hasNoPendingParent + ") AND id NOT IN (SELECT value FROM json_each(nullif(?2, '')))"
	dispatchedStatuses = append([]Status{Running}, dispatchedStatuses...)
	if len(ids) == 0 {
		return cmp.Or(tx.queryNumber("SELECT 1 FROM runs WHERE "+unreconciled+" LIMIT 1"),
			tx.queryNumber("SELECT 1 FROM tasks WHERE status IN ('ready', 'running', 'review', 'triage') AND "+isDispatchable+" LIMIT 1",
				dispatchedStatuses, stalledIDs)) == 0
	}
	return tx.queryNumber(`WITH RECURSIVE above(task) AS (
			SELECT value FROM json_each(?3)
			UNION SELECT parent_id FROM above CROSS JOIN tasks ON id = task CROSS JOIN links ON child_id = task
			WHERE status IN ('todo', 'review', 'triage'))
		SELECT 1 FROM above CROSS JOIN tasks ON id = task
		WHERE `+isDispatchable+` OR EXISTS (SELECT 1 FROM runs WHERE task_id = task AND +`+unreconciled+`) LIMIT 1`,
		dispatchedStatuses, stalledIDs, ids) == 0
}

// ListOverdueWorkers names the tasks whose workers have outlived their runs, and their grace.
func (tx *Tx) ListOverdueWorkers() []string {
	return tx.queryTexts("SELECT task_id FROM runs WHERE worker IN ('starting', 'live') AND ended_at > 0 AND stop_at <= ? ORDER BY +id",
		tx.Now)
}
