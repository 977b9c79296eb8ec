package kanban

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"github.com/ncruces/go-sqlite3"
)

// tableMapping maps a record's struct to its table. A field's JSON key is its column.
type tableMapping struct {
	names     []string
	showsZero []bool
	// list is the names, and placeholders has one for each, as SQL.
	list, placeholders string
}

var tableMappings sync.Map

func getTableMapping[T any]() *tableMapping {
	t := reflect.TypeFor[T]()
	if known, ok := tableMappings.Load(t); ok {
		return known.(*tableMapping)
	}
	s := &tableMapping{placeholders: "?" + strings.Repeat(",?", t.NumField()-1)}
	for field := range t.Fields() {
		s.names = append(s.names, field.Tag.Get("json"))
		s.showsZero = append(s.showsZero, field.Tag.Get("zero") != "")
	}
	s.list = strings.Join(s.names, ",")
	tableMappings.Store(t, s)
	return s
}

// getFieldValues gives a record's values in the order of its columns.
func getFieldValues[T any](record *T) []any {
	v := reflect.ValueOf(record).Elem()
	values := make([]any, v.NumField())
	for i := range values {
		values[i] = v.Field(i).Addr().Interface()
	}
	return values
}

func bindValue(stmt *sqlite3.Stmt, position int, value any) error {
	v := reflect.Indirect(reflect.ValueOf(value))
	if v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	switch {
	case !v.IsValid():
		return stmt.BindNull(position)
	case v.Kind() == reflect.String:
		return stmt.BindText(position, v.String())
	case v.CanInt():
		return stmt.BindInt64(position, v.Int())
	case v.Kind() == reflect.Bool:
		return stmt.BindBool(position, v.Bool())
	case v.Len() == 0:
		return stmt.BindText(position, "")
	case v.Type() == reflect.TypeFor[json.RawMessage]():
		return stmt.BindRawText(position, v.Bytes())
	}
	return stmt.BindJSON(position, v.Interface())
}

func scanRecord(stmt *sqlite3.Stmt, record reflect.Value) error {
	for i := range record.NumField() {
		switch field := record.Field(i); {
		case field.Kind() == reflect.String:
			field.SetString(stmt.ColumnText(i))
		case field.CanInt():
			field.SetInt(stmt.ColumnInt64(i))
		case field.Kind() == reflect.Bool:
			field.SetBool(stmt.ColumnBool(i))
		default:
			if text := stmt.ColumnRawText(i); len(text) > 0 {
				if err := json.Unmarshal(text, field.Addr().Interface()); err != nil {
					return fmt.Errorf("%w: column %s: %w", sqlite3.CORRUPT, stmt.ColumnName(i), err)
				}
			}
		}
	}
	return nil
}

// appendRecord writes a record as JSON, with null for what is unset.
func appendRecord[T any](out []byte, record *T) ([]byte, error) {
	s := getTableMapping[T]()
	v := reflect.ValueOf(record).Elem()
	separator := `{"`
	for i, name := range s.names {
		out = append(append(append(out, separator...), name...), `":`...)
		separator = `,"`
		switch field := v.Field(i); {
		case field.IsZero() && !s.showsZero[i]:
			out = append(out, "null"...)
		case field.CanInt():
			out = strconv.AppendInt(out, field.Int(), 10)
		case field.Kind() == reflect.String && !strings.ContainsFunc(field.String(), needsEscape):
			out = append(append(append(out, '"'), field.String()...), '"')
		default:
			text, err := json.Marshal(field.Addr().Interface())
			if err != nil {
				return nil, err
			}
			out = append(out, text...)
		}
	}
	return append(out, '}'), nil
}

func needsEscape(c rune) bool { return c < ' ' || c > '~' || c == '"' || c == '\\' }
