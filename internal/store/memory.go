package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
)

// ErrTooManyFacts means that a write would take a kind of fact past its limit.
var ErrTooManyFacts = errors.New("too many facts")

// A Scope names one agent's memory. No call reaches across two.
type Scope struct {
	Owner     string `json:"token"` // the token's name
	Workspace string `json:"workspace"`
	AgentID   string `json:"agent_id"`
}

func (s Scope) digest() []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", s.Owner, s.Workspace, s.AgentID))
	return sum[:]
}

// A MemorySize says how much one scope holds.
type MemorySize struct {
	Scope
	Episodes int `json:"episodes"`
	Facts    int `json:"facts"`
}

// List returns the scopes that hold anything.
func (tables MemoryTables) List(ctx context.Context) ([]MemorySize, error) {
	return list(ctx, tables.store, func(row scanner) (m MemorySize, err error) {
		err = row.Scan(&m.Owner, &m.Workspace, &m.AgentID, &m.Episodes, &m.Facts)
		return m, err
	}, `SELECT owner, workspace, agent, episodes, (SELECT count(*) FROM facts WHERE memory = m.id) FROM memories m
		WHERE episodes > 0 OR EXISTS (SELECT 1 FROM facts WHERE memory = m.id) ORDER BY workspace, owner, agent`)
}

// Delete deletes all that a scope holds.
func (tables MemoryTables) Delete(ctx context.Context, scope Scope) error {
	return tables.writeMemory(ctx, scope, func(ctx context.Context, q querier, memory int64) error {
		// The index has no foreign keys, whose checks would double the cost of its rows.
		for _, query := range []string{
			`DELETE FROM postings WHERE memory = $1`, `DELETE FROM terms WHERE memory = $1`, `DELETE FROM memories WHERE id = $1`,
		} {
			if err := exec(ctx, q, query, memory); err != nil {
				return err
			}
		}
		return nil
	})
}

// A memoryFunc is a queryFunc for the scope whose id in the table memories is memory.
type memoryFunc func(ctx context.Context, q querier, memory int64) error

// readMemory skips do if the scope holds nothing.
func (tables MemoryTables) readMemory(ctx context.Context, scope Scope, do memoryFunc) error {
	return tables.store.read(ctx, func(ctx context.Context, q querier) error {
		memory, err := column[int64](q.QueryRowContext(ctx, `SELECT id FROM memories WHERE digest = $1`, scope.digest()))
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		if err != nil {
			return err
		}
		return do(ctx, q, memory)
	})
}

// writeMemory serialises the writes to a scope: its first statement locks the scope's row.
func (tables MemoryTables) writeMemory(ctx context.Context, scope Scope, do memoryFunc) error {
	return tables.store.write(ctx, txOptions{}, func(ctx context.Context, q querier) error {
		memory, err := column[int64](q.QueryRowContext(ctx, `INSERT INTO memories (digest, owner, workspace, agent) VALUES ($1, $2, $3, $4)
			ON CONFLICT (digest) DO UPDATE SET episodes = memories.episodes RETURNING id`,
			scope.digest(), blob(scope.Owner), blob(scope.Workspace), blob(scope.AgentID)))
		if err != nil {
			return err
		}
		return do(ctx, q, memory)
	})
}

// A Fact is a name and a value. A scope has a separate map of them for each Kind.
type Fact struct{ Kind, Name, Value string }

// Facts returns the facts of one kind, by name.
func (tables MemoryTables) Facts(ctx context.Context, scope Scope, kind string) (facts []Fact, err error) {
	err = tables.readMemory(ctx, scope, func(ctx context.Context, q querier, memory int64) error {
		facts, err = collectFacts(ctx, q, memory, kind)
		return err
	})
	return facts, err
}

func collectFacts(ctx context.Context, q querier, memory int64, kind string) ([]Fact, error) {
	return collect(ctx, q, func(row scanner) (Fact, error) {
		f := Fact{Kind: kind}
		err := row.Scan(&f.Name, &f.Value)
		return f, err
	}, `SELECT name, value FROM facts WHERE memory = $1 AND kind = $2 ORDER BY name`, memory, kind)
}

// EditFacts gives edit the facts of the named kinds, and stores those that it
// returns; one with an empty value is deleted. If edit fails, or a kind would then
// have more than limit facts, nothing changes. edit may be called more than once.
func (tables MemoryTables) EditFacts(ctx context.Context, scope Scope, kinds []string, limit int, edit func([]Fact) ([]Fact, error)) error {
	return tables.writeMemory(ctx, scope, func(ctx context.Context, q querier, memory int64) error {
		var old []Fact
		for _, kind := range kinds {
			facts, err := collectFacts(ctx, q, memory, kind)
			if err != nil {
				return err
			}
			old = append(old, facts...)
		}
		changes, err := edit(old)
		if err != nil {
			return err
		}
		for _, f := range changes {
			if f.Value == "" {
				err = exec(ctx, q, `DELETE FROM facts WHERE memory = $1 AND kind = $2 AND name = $3`, memory, f.Kind, blob(f.Name))
			} else {
				err = exec(ctx, q, `INSERT INTO facts (memory, kind, name, value) VALUES ($1, $2, $3, $4)
					ON CONFLICT (memory, kind, name) DO UPDATE SET value = excluded.value`, memory, f.Kind, blob(f.Name), blob(f.Value))
			}
			if err != nil {
				return err
			}
		}
		for _, kind := range kinds {
			n, err := column[int](q.QueryRowContext(ctx, `SELECT count(*) FROM facts WHERE memory = $1 AND kind = $2`, memory, kind))
			if err != nil {
				return err
			}
			if n > limit {
				return ErrTooManyFacts
			}
		}
		return nil
	})
}
