-- +goose Up

-- The next two indexes let a report pass over the tasks that have nothing to add to it. Queries must repeat the conditions exactly.
CREATE INDEX runs_with_branch ON runs (root, created_at) WHERE branch IS NOT NULL;

-- An event that was stored before may be of any kind, so its reader checks again.
ALTER TABLE events ADD COLUMN notable BOOLEAN NOT NULL DEFAULT TRUE;
CREATE INDEX events_notable ON events (root, notable, seq) WHERE notable = TRUE;

-- Finds the live runs as runs_live did, and counts a run's children without reading them.
DROP INDEX runs_live;
CREATE INDEX runs_by_status ON runs (parent, status, attempt);
