package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"
)

// statement runs one statement.
func statement(query string, args ...any) queryFunc {
	return func(ctx context.Context, q querier) error { return exec(ctx, q, query, args...) }
}

func exec(ctx context.Context, q querier, query string, args ...any) error {
	_, err := q.ExecContext(ctx, query, args...)
	return err
}

// updated runs a statement, and reports whether it changed a row.
func updated(ctx context.Context, q querier, query string, args ...any) (bool, error) {
	result, err := q.ExecContext(ctx, query, args...)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

// noRowsMeans returns meaning if a query has found no row, and otherwise its error.
func noRowsMeans(meaning, err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return meaning
	}
	return err
}

// A scanner is a row.
type scanner interface{ Scan(dest ...any) error }

// collect scans every row of a query.
func collect[T any](ctx context.Context, q querier, scan func(scanner) (T, error), query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var all []T
	for rows.Next() {
		one, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, rows.Err()
}

// list runs a query outside any transaction, and scans every row.
func list[T any](ctx context.Context, s *Store, scan func(scanner) (T, error), query string, args ...any) (all []T, err error) {
	err = s.read(ctx, func(ctx context.Context, q querier) error {
		all, err = collect(ctx, q, scan, query, args...)
		return err
	})
	return all, err
}

// column scans a row of one value.
func column[T any](row scanner) (value T, err error) {
	err = row.Scan(&value)
	return value, err
}

// blob converts text to bytes that are stored as empty, not NULL, if there are none. It does not copy a []byte.
func blob[T ~string | ~[]byte](text T) []byte {
	if len(text) == 0 {
		return []byte{}
	}
	return []byte(text)
}

func now() int64 { return time.Now().UnixMilli() }

// listTable is SQL that turns a parameter made by jsonList into a table, whose one column is "value".
func (s *Store) listTable(parameter string) string {
	if s.onPostgres() {
		return `json_array_elements_text(` + parameter + `::text::json)`
	}
	return `json_each(` + parameter + `)`
}

func jsonList[T string | int64](values []T) string {
	text, _ := json.Marshal(append([]T{}, values...)) // strings and numbers always encode
	return string(text)
}
