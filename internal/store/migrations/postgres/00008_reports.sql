-- +goose Up
-- The SQLite migration of the same name explains these.

CREATE INDEX runs_with_branch ON runs (root, created_at) WHERE branch IS NOT NULL;

ALTER TABLE events ADD COLUMN notable BOOLEAN NOT NULL DEFAULT TRUE;
CREATE INDEX events_notable ON events (root, seq) WHERE notable = TRUE;
