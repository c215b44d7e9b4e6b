package store

import (
	"context"
	"strings"
	"time"

	"mcp-agent-proxy/internal/task"
)

// An Edit is what a run did to one file of its workspace, in one unbroken series of changes.
// It needs no Fence: a file has changed, whoever holds the run by now.
type Edit struct {
	task.Change
	Seq     int64 // 0 until it is stored
	Lineage Lineage
	// Branch is set if the edit is not the run's own, but came from applying this branch.
	// Tip is the branch's commit, once all its files are written.
	Branch, Tip string
	Undone      bool
	Changed     time.Time
	// These name versions of the file. Previous is the one that the last change replaced.
	Before, Previous, After string
}

// EditContents are the two sides of an Edit.
type EditContents struct{ Before, After []byte }

// A FullEdit is an Edit to be stored.
type FullEdit struct {
	Edit
	Contents EditContents
	// MovedIn marks an edit for good; see EditTable.MovedIn.
	MovedIn bool
}

const selectEdit = `SELECT seq, lineage, path, branch, tip, undone, changed_at, added, removed, is_binary, before_id, previous_id, after_id FROM edits `

func scanEdit(row scanner) (Edit, error) {
	var (
		e       Edit
		lineage string
		changed int64
	)
	err := row.Scan(&e.Seq, &lineage, &e.Path, &e.Branch, &e.Tip, &e.Undone, &changed, &e.Added, &e.Removed, &e.Binary, &e.Before, &e.Previous, &e.After)
	e.Lineage = strings.Fields(lineage)
	e.Changed = moment(changed)
	return e, err
}

// Save stores edits of a workspace. One with a Seq keeps its first version, and gets a new last one.
func (table EditTable) Save(ctx context.Context, workspace string, edits ...FullEdit) error {
	return table.store.write(ctx, txOptions{}, func(ctx context.Context, q querier) error {
		for _, e := range edits {
			if err := saveEdit(ctx, q, workspace, e); err != nil {
				return err
			}
		}
		return nil
	})
}

func saveEdit(ctx context.Context, q querier, workspace string, e FullEdit) error {
	if e.Seq != 0 {
		return exec(ctx, q, `UPDATE edits SET changed_at = $1, added = $2, removed = $3, is_binary = $4, previous_id = $5, after_id = $6, after_data = $7,
			moved_in = moved_in OR $9 WHERE seq = $8`,
			now(), e.Added, e.Removed, e.Binary, e.Previous, e.After, blob(e.Contents.After), e.Seq, e.MovedIn)
	}
	return exec(ctx, q, `INSERT INTO edits (root, lineage, workspace, path, branch, changed_at, added, removed, is_binary, before_id, previous_id, after_id, before_data, after_data, moved_in)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)`,
		e.Lineage.Root(), strings.Join(e.Lineage, " "), blob(workspace), blob(e.Path), e.Branch, now(), e.Added, e.Removed, e.Binary,
		e.Before, e.Previous, e.After, blob(e.Contents.Before), blob(e.Contents.After), e.MovedIn)
}

// List returns the edits of a run and of those beneath it, by path, and then oldest first.
func (table EditTable) List(ctx context.Context, l Lineage) ([]Edit, error) {
	return list(ctx, table.store, scanEdit, selectEdit+`WHERE root = $1 AND lineage LIKE CAST($2 AS TEXT) ORDER BY path, seq`, l.Root(), strings.Join(l, " ")+"%")
}

// Last returns the newest edit of a file by the top-level run root or one beneath it. Its Seq is 0 if there is none.
func (table EditTable) Last(ctx context.Context, root, path string) (e Edit, err error) {
	err = table.store.lookUp(ctx, func(ctx context.Context, q querier) error {
		e, err = scanEdit(q.QueryRowContext(ctx, selectEdit+`WHERE root = $1 AND path = $2 ORDER BY seq DESC LIMIT 1`, root, blob(path)))
		return noRowsMeans(nil, err)
	})
	return e, err
}

// Since lists, oldest first, what any run has done in a workspace since a
// time. For a run that is still live, it looks further back by margin.
func (table EditTable) Since(ctx context.Context, workspace string, since time.Time, margin time.Duration) ([]Edit, error) {
	return list(ctx, table.store, scanEdit, selectEdit+`WHERE changed_at >= $1 AND workspace = $2 AND NOT undone
		AND (changed_at >= $3 OR EXISTS (SELECT 1 FROM runs WHERE id = edits.root AND status = 'running')) ORDER BY changed_at, seq`,
		since.Add(-margin).UnixMilli(), blob(workspace), since.UnixMilli())
}

// Contents returns the contents of an edit.
func (table EditTable) Contents(ctx context.Context, seq int64) (c EditContents, err error) {
	err = table.store.read(ctx, func(ctx context.Context, q querier) error {
		return q.QueryRowContext(ctx, `SELECT before_data, after_data FROM edits WHERE seq = $1`, seq).Scan(&c.Before, &c.After)
	})
	return c, notFound(err)
}

// MovedIn returns the Seq of each edit beneath root whose file was moved there from a place of which there is no record.
func (table EditTable) MovedIn(ctx context.Context, root string) ([]int64, error) {
	return list(ctx, table.store, column[int64], `SELECT seq FROM edits WHERE root = $1 AND moved_in ORDER BY seq`, root)
}

// MarkUndone records that edits have been undone, or made again.
func (table EditTable) MarkUndone(ctx context.Context, edits []Edit, undone bool) error {
	return table.store.write(ctx, txOptions{sync: true}, func(ctx context.Context, q querier) error {
		for _, e := range edits {
			if err := exec(ctx, q, `UPDATE edits SET undone = $1 WHERE seq = $2`, undone, e.Seq); err != nil {
				return err
			}
		}
		return nil
	})
}

// MarkApplied records that all the files of a branch, as of the commit tip, are written.
func (table EditTable) MarkApplied(ctx context.Context, root, branch, tip string) error {
	return table.store.write(ctx, txOptions{sync: true},
		statement(`UPDATE edits SET tip = $1 WHERE root = $2 AND branch = $3 AND tip = '' AND NOT undone`, tip, root, branch))
}

// OthersClaims lists the claims of the runs at work that are not beneath the top-level run root.
func (table EditTable) OthersClaims(ctx context.Context, root string) ([]string, error) {
	return list(ctx, table.store, column[string], `SELECT path FROM claims JOIN runs ON runs.id = claims.run
		WHERE runs.root <> $1 AND runs.status = 'running' AND runs.started_at > 0`, root)
}
