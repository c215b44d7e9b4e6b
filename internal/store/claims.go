package store

import "context"

// A claim is a path that a run will write under. Tickets grow in the order of queueing.
type claim struct {
	ticket    int64
	run, path string
}

const (
	selectClaim = `SELECT ticket, run, path FROM claims WHERE `
	newestClaim = ` ORDER BY ticket DESC LIMIT 1`
)

func scanClaim(row scanner) (c claim, err error) {
	err = row.Scan(&c.ticket, &c.run, &c.path)
	return c, err
}

// Blocker returns a run that id has to wait for, or "" once id holds its claims.
//
// A claim is a path that ends in "/", and two conflict if one starts with the
// other. A run queues all its claims in one step, and waits only for runs that
// queued earlier, so the waits form no cycle and nobody is overtaken. The blocker
// is the latest such run: waiting for that one wakes a queue one run at a time.
func (s *Store) Blocker(ctx context.Context, id string) (string, error) {
	var latest claim
	err := s.read(ctx, func(ctx context.Context, q querier) error {
		own, err := collect(ctx, q, scanClaim, selectClaim+`run = $1 ORDER BY ticket`, id)
		if err != nil {
			return err
		}
		for _, c := range own {
			rivals, err := conflicts(ctx, q, c.path, own[0].ticket)
			if err != nil {
				return err
			}
			for _, rival := range rivals {
				if rival.ticket > latest.ticket {
					latest = rival
				}
			}
		}
		return nil
	})
	return latest.run, err
}

// conflicts returns, of the claims queued before a ticket, the newest one beneath
// path, and the newest on path itself and on each folder above it.
func conflicts(ctx context.Context, q querier, path string, before int64) ([]claim, error) {
	// What lies beneath "a/" sorts between it and "a0".
	end := path[:len(path)-1] + "0"
	all, err := collect(ctx, q, scanClaim, selectClaim+`path > $1 AND path < $2 AND ticket < $3`+newestClaim, blob(path), blob(end), before)
	if err != nil {
		return nil, err
	}
	for i := range len(path) {
		if path[i] != '/' {
			continue
		}
		found, err := collect(ctx, q, scanClaim, selectClaim+`path = $1 AND ticket < $2`+newestClaim, blob(path[:i+1]), before)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}
