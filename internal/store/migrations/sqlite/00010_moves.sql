-- +goose Up

-- Set if the file was moved there from a place whose changes are not recorded. Only an undo reads it.
ALTER TABLE edits ADD COLUMN moved_in BOOLEAN NOT NULL DEFAULT FALSE;
