-- +goose Up

-- What the model call or task of an entry used, in the units of the same columns of runs. They are NULL for any other entry.
ALTER TABLE journal ADD COLUMN input_tokens BIGINT;
ALTER TABLE journal ADD COLUMN output_tokens BIGINT;
ALTER TABLE journal ADD COLUMN cached_tokens BIGINT;
ALTER TABLE journal ADD COLUMN cost BIGINT;
ALTER TABLE journal ADD COLUMN unpriced BOOLEAN;
ALTER TABLE journal ADD COLUMN estimated BOOLEAN;
