-- +goose Up
-- The SQLite migration of the same name explains the columns.

CREATE TABLE runs (
    id            TEXT PRIMARY KEY,
    parent        TEXT NOT NULL,
    root          TEXT NOT NULL,
    lineage       TEXT NOT NULL,
    kind          TEXT NOT NULL,
    owner         BYTEA NOT NULL,
    label         BYTEA NOT NULL,
    phase         BYTEA NOT NULL,
    status        TEXT NOT NULL,
    holder        TEXT NOT NULL,
    epoch         BIGINT NOT NULL DEFAULT 0,
    opening       BIGINT NOT NULL DEFAULT 1,
    attempt       BIGINT NOT NULL,
    cancel        BOOLEAN NOT NULL DEFAULT FALSE,
    entries       BIGINT NOT NULL DEFAULT 0,
    steps         BIGINT NOT NULL DEFAULT 0,
    budget        BIGINT NOT NULL,
    input_tokens  BIGINT NOT NULL DEFAULT 0,
    output_tokens BIGINT NOT NULL DEFAULT 0,
    reserved      BIGINT NOT NULL DEFAULT 0,
    open_input    BIGINT NOT NULL DEFAULT 0,
    open_output   BIGINT NOT NULL DEFAULT 0,
    active_ms     BIGINT NOT NULL DEFAULT 0,
    created_at    BIGINT NOT NULL,
    started_at    BIGINT NOT NULL DEFAULT 0,
    ended_at      BIGINT NOT NULL DEFAULT 0,
    error         BYTEA,
    branch        BYTEA
);
CREATE INDEX runs_by_parent ON runs (parent, created_at);
CREATE INDEX runs_by_owner ON runs (owner, created_at) WHERE parent = '';
CREATE INDEX runs_by_root ON runs (root);
CREATE INDEX runs_live ON runs (parent) WHERE status = 'running';

CREATE TABLE bodies (
    run    TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    spec   BYTEA NOT NULL,
    result BYTEA
);

CREATE TABLE journal (
    run  TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq  BIGINT NOT NULL,
    kind TEXT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (run, seq)
);

CREATE TABLE events (
    seq  BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    root TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    data BYTEA NOT NULL
);
CREATE INDEX events_by_root ON events (root, seq);

CREATE TABLE claims (
    ticket BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run    TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    path   BYTEA NOT NULL
);
CREATE INDEX claims_by_run ON claims (run);
CREATE INDEX claims_by_path ON claims (path, ticket);

CREATE TABLE proxies (
    id         TEXT PRIMARY KEY,
    pid        BIGINT NOT NULL,
    workspace  BYTEA,
    fleet      BYTEA,
    seen_at    BIGINT NOT NULL,
    stopped_at BIGINT NOT NULL DEFAULT 0
);
