package store

import "context"

// Blocker returns a run that id has to wait for, or "" once id holds its claims.
//
// A claim is a path that ends in "/", and two conflict if one starts with the
// other. A run queues all its claims in one step, and waits only for runs that
// queued earlier, so the waits form no cycle and nobody is overtaken. The blocker
// is the latest such run: waiting for that one wakes a queue one run at a time.
func (s *Store) Blocker(ctx context.Context, id string) (string, error) {
	type claim struct {
		ticket    int64
		run, path string
	}
	scan := func(row scanner) (c claim, err error) {
		err = row.Scan(&c.ticket, &c.run, &c.path)
		return c, err
	}
	var latest claim
	err := s.read(ctx, func(ctx context.Context, q querier) error {
		const from, newest = `SELECT ticket, run, path FROM claims WHERE `, ` ORDER BY ticket DESC LIMIT 1`
		own, err := collect(ctx, q, scan, from+`run = $1 ORDER BY ticket`, id)
		if err != nil {
			return err
		}
		consider := func(query string, args ...any) {
			if err != nil {
				return
			}
			var found []claim
			if found, err = collect(ctx, q, scan, query, args...); len(found) > 0 && found[0].ticket > latest.ticket {
				latest = found[0]
			}
		}
		for _, c := range own {
			for i := range len(c.path) {
				if c.path[i] == '/' { // the path itself, and each folder above it
					consider(from+`path = $1 AND ticket < $2`+newest, blob(c.path[:i+1]), own[0].ticket)
				}
			}
			// What lies beneath "a/" sorts between it and "a0".
			consider(from+`path > $1 AND path < $2 AND ticket < $3`+newest, blob(c.path), blob(c.path[:len(c.path)-1]+"0"), own[0].ticket)
		}
		return err
	})
	return latest.run, err
}
