-- +goose Up
-- The SQLite migration of the same name explains the columns.

ALTER TABLE journal ADD COLUMN input_tokens BIGINT;
ALTER TABLE journal ADD COLUMN output_tokens BIGINT;
ALTER TABLE journal ADD COLUMN cached_tokens BIGINT;
ALTER TABLE journal ADD COLUMN cost BIGINT;
ALTER TABLE journal ADD COLUMN unpriced BOOLEAN;
ALTER TABLE journal ADD COLUMN estimated BOOLEAN;
