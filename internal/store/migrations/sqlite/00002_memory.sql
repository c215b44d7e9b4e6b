-- +goose Up

-- One row for each token, workspace and agent id that has remembered anything.
CREATE TABLE memories (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    digest    BLOB NOT NULL UNIQUE,           -- of the next three, which may be too long to index
    owner     BLOB NOT NULL,
    workspace BLOB NOT NULL,
    agent     BLOB NOT NULL,
    episodes  BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE episodes (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    memory     BIGINT NOT NULL REFERENCES memories ON DELETE CASCADE,
    digest     BLOB NOT NULL,                 -- of the text
    standing   BIGINT NOT NULL,               -- the lowest is dropped first
    importance DOUBLE PRECISION NOT NULL,
    created_at BIGINT NOT NULL,
    run        TEXT NOT NULL,                 -- '' unless it tells of a finished run
    terms      TEXT NOT NULL,                 -- its search terms, joined by spaces
    text       BLOB NOT NULL,
    UNIQUE (memory, digest)
);
CREATE INDEX episodes_by_standing ON episodes (memory, standing, id);
CREATE INDEX notes_by_standing ON episodes (memory, standing, id) WHERE run = '';

-- The full-text index. The databases' own would rank differently from each
-- other, and both score every match of a common word before they return the best.
CREATE TABLE postings (
    memory   BIGINT NOT NULL,
    term     TEXT NOT NULL,
    standing BIGINT NOT NULL,
    episode  BIGINT NOT NULL,
    PRIMARY KEY (memory, term, standing, episode)
) WITHOUT ROWID;

CREATE TABLE terms (
    memory   BIGINT NOT NULL,
    term     TEXT NOT NULL,
    episodes BIGINT NOT NULL,
    PRIMARY KEY (memory, term)
) WITHOUT ROWID;

-- Working state, entities and relations: small maps, each read whole.
CREATE TABLE facts (
    memory BIGINT NOT NULL REFERENCES memories ON DELETE CASCADE,
    kind   TEXT NOT NULL,
    name   BLOB NOT NULL,
    value  BLOB NOT NULL,
    PRIMARY KEY (memory, kind, name)
) WITHOUT ROWID;
