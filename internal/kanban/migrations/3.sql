ALTER TABLE tasks ADD COLUMN requeue_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD COLUMN cooldown_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD COLUMN image TEXT NOT NULL DEFAULT '';
ALTER TABLE tasks ADD COLUMN snapshot TEXT NOT NULL DEFAULT '';
-- This lists the tasks that finished last without a sort.
CREATE INDEX tasks_updated ON tasks (status, max(created_at, started_at, completed_at), seq, workspace_kind);
-- A reopened task has no result. The run that produced it keeps the text.
UPDATE tasks SET result = '' WHERE status NOT IN ('done', 'archived') AND result != ''
    AND result IN (SELECT summary FROM runs WHERE task_id = tasks.id AND outcome = 'completed')
