-- +goose Up

-- Lists order the runs of one millisecond by id. With id in the index, they need no sort.
DROP INDEX runs_by_parent;
CREATE INDEX runs_by_parent ON runs (parent, created_at, id);
DROP INDEX runs_by_owner;
CREATE INDEX runs_by_owner ON runs (owner, created_at, id) WHERE parent = '';
