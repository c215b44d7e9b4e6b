package store

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"time"
)

// A Proxy is one process that uses the store.
type Proxy struct {
	ID        string
	PID       int
	Workspace string
	Fleet     json.RawMessage
}

// enrol makes this process known, and forgets dead ones that are over a day old.
func (s *Store) enrol(ctx context.Context, db database) error {
	if err := db.enrol(ctx, s.id); err != nil {
		return err
	}
	return db.read(ctx, func(ctx context.Context, q querier) error {
		old, err := collect(ctx, q, column[string], `SELECT id FROM proxies WHERE seen_at < $1 LIMIT 100`, now()-(24*time.Hour).Milliseconds())
		if err != nil {
			return err
		}
		old = slices.DeleteFunc(old, func(id string) bool {
			alive, err := db.alive(ctx, id)
			return alive || err != nil
		})
		return db.write(ctx, txOptions{}, func(ctx context.Context, q querier) error {
			for _, id := range old {
				if err := exec(ctx, q, `DELETE FROM proxies WHERE id = $1`, id); err != nil {
					return err
				}
			}
			return exec(ctx, q, `INSERT INTO proxies (id, pid, seen_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, s.id, os.Getpid(), now())
		})
	})
}

// PutProxy records this process's workspace and fleet. The store knows its ID and PID.
func (s *Store) PutProxy(ctx context.Context, p Proxy) error {
	return s.write(ctx, txOptions{}, statement(`UPDATE proxies SET pid = $1, workspace = $2, fleet = $3 WHERE id = $4`,
		os.Getpid(), blob(p.Workspace), blob(p.Fleet), s.id))
}

// Proxies lists the live processes that have recorded a fleet.
func (s *Store) Proxies(ctx context.Context) ([]Proxy, error) {
	db, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	all, err := list(ctx, s, func(row scanner) (p Proxy, err error) {
		err = row.Scan(&p.ID, &p.PID, &p.Workspace, (*[]byte)(&p.Fleet))
		return p, err
	}, `SELECT id, pid, workspace, fleet FROM proxies WHERE stopped_at = 0 AND fleet IS NOT NULL ORDER BY pid, id`)
	if err != nil {
		return nil, err
	}
	var live []Proxy
	for _, p := range all {
		alive, err := db.alive(ctx, p.ID)
		if err != nil {
			return nil, err
		}
		if alive {
			live = append(live, p)
		}
	}
	return live, nil
}
