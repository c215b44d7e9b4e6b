-- +goose Up

-- Times are Unix milliseconds. Whatever users, servers or models wrote is kept as bytes.
CREATE TABLE runs (
    id            TEXT PRIMARY KEY,
    parent        TEXT NOT NULL,              -- '' for a top-level run
    root          TEXT NOT NULL,
    lineage       TEXT NOT NULL,              -- ids from the root down to this run
    kind          TEXT NOT NULL,
    owner         BLOB NOT NULL,              -- the token's name
    label         BLOB NOT NULL,
    phase         BLOB NOT NULL,
    status        TEXT NOT NULL,
    holder        TEXT NOT NULL,              -- a proxy's id, or 'cluster'
    epoch         BIGINT NOT NULL DEFAULT 0,  -- the fence
    opening       BIGINT NOT NULL DEFAULT 1,  -- grows with each resume
    attempt       BIGINT NOT NULL,            -- the parent's attempt that last opened it
    cancel        BOOLEAN NOT NULL DEFAULT FALSE,
    entries       BIGINT NOT NULL DEFAULT 0,
    steps         BIGINT NOT NULL DEFAULT 0,
    budget        BIGINT NOT NULL,            -- 0 for no pool of its own
    input_tokens  BIGINT NOT NULL DEFAULT 0,  -- these three include descendants
    output_tokens BIGINT NOT NULL DEFAULT 0,
    reserved      BIGINT NOT NULL DEFAULT 0,
    open_input    BIGINT NOT NULL DEFAULT 0,  -- its own model call in flight
    open_output   BIGINT NOT NULL DEFAULT 0,
    active_ms     BIGINT NOT NULL DEFAULT 0,
    created_at    BIGINT NOT NULL,
    started_at    BIGINT NOT NULL DEFAULT 0,  -- 0 while queued
    ended_at      BIGINT NOT NULL DEFAULT 0,
    error         BLOB,                       -- the start of the result's error, for lists
    branch        BLOB
);
CREATE INDEX runs_by_parent ON runs (parent, created_at);
CREATE INDEX runs_by_owner ON runs (owner, created_at) WHERE parent = '';
CREATE INDEX runs_by_root ON runs (root);
-- With status as a column, SQLite prefers this to runs_by_parent, which would read every run that has ended.
CREATE INDEX runs_live ON runs (parent, status) WHERE status = 'running';

-- The large parts of a run stand apart, so that a step does not rewrite them.
CREATE TABLE bodies (
    run    TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    spec   BLOB NOT NULL,
    result BLOB
);

CREATE TABLE journal (
    run  TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq  BIGINT NOT NULL,
    kind TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (run, seq)
);

CREATE TABLE events (
    seq  INTEGER PRIMARY KEY AUTOINCREMENT,
    root TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    data BLOB NOT NULL
);
CREATE INDEX events_by_root ON events (root, seq);

CREATE TABLE claims (
    ticket INTEGER PRIMARY KEY AUTOINCREMENT,
    run    TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    path   BLOB NOT NULL
);
CREATE INDEX claims_by_run ON claims (run);
CREATE INDEX claims_by_path ON claims (path, ticket);

CREATE TABLE proxies (
    id         TEXT PRIMARY KEY,
    pid        BIGINT NOT NULL,
    workspace  BLOB,
    fleet      BLOB,
    seen_at    BIGINT NOT NULL,
    stopped_at BIGINT NOT NULL DEFAULT 0      -- set by a clean shutdown
);
