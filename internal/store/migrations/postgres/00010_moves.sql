-- +goose Up
-- The SQLite migration of the same name explains this.

ALTER TABLE edits ADD COLUMN moved_in BOOLEAN NOT NULL DEFAULT FALSE;
