package kanban

import (
	"cmp"
	"context"
	"encoding/json"
	"reflect"

	"github.com/ncruces/go-sqlite3"
)

// Tx is one transaction. Once a statement has failed, later ones do nothing
// and find nothing, and the call that began the transaction returns that failure.
type Tx struct {
	// Now is the time of every change in the transaction.
	Now int64
	// Promoted counts the tasks that became ready because their parents finished.
	Promoted int

	board *Board
	err   error
}

// View runs fn on one state of the board. It never waits for a writer.
func (b *Board) View(ctx context.Context, fn func(*Tx) error) error {
	return b.runTransaction(ctx, "BEGIN", false, fn)
}

// Update runs fn with the board locked, and keeps its changes unless it fails.
func (b *Board) Update(ctx context.Context, fn func(*Tx) error) error {
	return b.runTransaction(ctx, "BEGIN IMMEDIATE", true, fn)
}

// DryRun is Update, but always drops the changes.
func (b *Board) DryRun(ctx context.Context, fn func(*Tx) error) error {
	return b.runTransaction(ctx, "BEGIN IMMEDIATE", false, fn)
}

func (b *Board) runTransaction(ctx context.Context, begin string, commits bool, fn func(*Tx) error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := cmp.Or(b.fatalErr, ctx.Err()); err != nil {
		return err
	}
	if commits && b.onReserve {
		if b.getReservedSpace().IsDiskLow() {
			return b.wrapError(sqlite3.FULL)
		}
		b.onReserve = false
		b.getReservedSpace().Allocate()
	}
	tx := &Tx{board: b}
	before := b.conn.TotalChanges()
	b.conn.SetInterrupt(ctx)
	defer func() {
		b.conn.SetInterrupt(context.Background())
		if !b.conn.GetAutocommit() {
			(&Tx{board: b}).exec("ROLLBACK")
		}
	}()
	tx.exec(begin)
	tx.Now = b.Clock().Unix()
	err := fn(tx)
	if commits && err == nil {
		tx.exec("COMMIT")
		if tx.err == nil && b.conn.TotalChanges() != before {
			b.notifyWaiters()
		}
	}
	if tx.err != nil {
		return cmp.Or(ctx.Err(), b.wrapError(tx.err))
	}
	return err
}

func viewValue[T any](ctx context.Context, b *Board, fn func(*Tx) (T, error)) (value T, err error) {
	err = b.View(ctx, func(tx *Tx) error { value, err = fn(tx); return err })
	return value, err
}

func updateValue[T any](ctx context.Context, b *Board, fn func(*Tx) (T, error)) (value T, err error) {
	err = b.Update(ctx, func(tx *Tx) error { value, err = fn(tx); return err })
	return value, err
}

// forEachRow calls row, if there is one, for every row of a statement.
func (tx *Tx) forEachRow(sql string, args []any, row func(*sqlite3.Stmt)) {
	if tx.err != nil {
		return
	}
	stmt := tx.board.statements[sql]
	if stmt == nil {
		if stmt, _, tx.err = tx.board.conn.PrepareFlags(sql, sqlite3.PREPARE_PERSISTENT); tx.err != nil {
			return
		}
		tx.board.statements[sql] = stmt
	}
	for i, arg := range args {
		tx.err = cmp.Or(tx.err, bindValue(stmt, i+1, arg))
	}
	for tx.err == nil && stmt.Step() {
		if row != nil {
			row(stmt)
		}
	}
	tx.err = cmp.Or(tx.err, stmt.Err(), stmt.Reset())
}

func (tx *Tx) exec(sql string, args ...any) { tx.forEachRow(sql, args, nil) }

// execAndCount runs a statement, and returns the number of rows that it changed.
func (tx *Tx) execAndCount(sql string, args ...any) int {
	tx.exec(sql, args...)
	return int(tx.board.conn.Changes())
}

func (tx *Tx) queryNumber(sql string, args ...any) (n int64) {
	tx.forEachRow(sql, args, func(row *sqlite3.Stmt) { n = row.ColumnInt64(0) })
	return n
}

func (tx *Tx) queryTexts(sql string, args ...any) []string {
	texts := []string{}
	tx.forEachRow(sql, args, func(row *sqlite3.Stmt) { texts = append(texts, row.ColumnText(0)) })
	return texts
}

// forEachRecord reads rows into one record, which fn must not keep. from is the statement after the word FROM.
func forEachRecord[T any](tx *Tx, from string, args []any, fn func(*T)) {
	record := new(T)
	tx.forEachRow("SELECT "+getTableMapping[T]().list+" FROM "+from, args, func(row *sqlite3.Stmt) {
		*record = *new(T)
		if tx.err = scanRecord(row, reflect.ValueOf(record).Elem()); tx.err == nil {
			fn(record)
		}
	})
}

func queryRecords[T any](tx *Tx, from string, args ...any) []T {
	all := []T{}
	forEachRecord(tx, from, args, func(record *T) { all = append(all, *record) })
	return all
}

// insertRecord adds a row, and returns its row id. A first field that is a zero number is assigned by the table.
func insertRecord[T any](tx *Tx, table string, record *T) int64 {
	s := getTableMapping[T]()
	values := getFieldValues(record)
	if id, ok := values[0].(*int64); ok && *id == 0 {
		values[0] = nil
	}
	tx.exec("INSERT INTO "+table+" ("+s.list+") VALUES ("+s.placeholders+")", values...)
	return tx.board.conn.LastInsertRowID()
}

// saveRecord writes a row back. Its id is its first field.
func saveRecord[T any](tx *Tx, table string, record *T) {
	s := getTableMapping[T]()
	values := getFieldValues(record)
	tx.exec("UPDATE "+table+" SET ("+s.list+") = ("+s.placeholders+") WHERE id = ?1", values...)
}

// Payload holds the details of an event.
type Payload map[string]any

// RecordEvent adds an event. Empty text is left out of its payload.
func (tx *Tx) RecordEvent(task string, run int64, kind string, payload Payload) {
	e := Event{TaskID: task, RunID: run, Kind: kind, CreatedAt: tx.Now}
	for key, value := range payload {
		if value == "" {
			delete(payload, key)
		}
	}
	if len(payload) > 0 && tx.err == nil {
		e.Payload, tx.err = json.Marshal(payload)
	}
	insertRecord(tx, "events", &e)
}
