package kanban

import (
	"bytes"

	"github.com/ncruces/go-sqlite3"
)

// maxSearchBytes bounds Filter.Search.
const maxSearchBytes = 200

// searchCondition matches a task against Filter.Search, in lower case, which is argument 6.
const searchCondition = "contains_words(concat_ws(' ', id, title, assignee, tenant, branch_name, body, command), ?6)"

// containsWords is the SQL function contains_words(text, words). LIKE would ignore case only in ASCII.
func containsWords(call sqlite3.Context, args ...sqlite3.Value) {
	text := bytes.ToLower(args[0].RawText())
	for word := range bytes.FieldsSeq(args[1].RawText()) {
		if !bytes.Contains(text, word) {
			call.ResultBool(false)
			return
		}
	}
	call.ResultBool(true)
}

// CountMatches returns the number of tasks that match filter, whatever its Limit and Offset.
func (tx *Tx) CountMatches(filter Filter) (int, error) {
	where, args, err := filter.buildWhere()
	if err != nil {
		return 0, err
	}
	// SQLite rejects an argument beyond the statement's last placeholder, so ?5 must be in it.
	return int(tx.queryNumber("SELECT count(*), ?5 FROM tasks WHERE "+where, args...)), nil
}

// ListFinishedWorktrees returns the limit worktree tasks that were completed last.
func (tx *Tx) ListFinishedWorktrees(limit int) []Task {
	const from = `(SELECT seq AS chosen FROM tasks WHERE status = 'done' AND workspace_kind = 'worktree'
		ORDER BY max(created_at, started_at, completed_at) DESC LIMIT ?) CROSS JOIN tasks ON seq = chosen`
	return queryRecords[Task](tx, from, limit)
}
