-- +goose Up
-- The SQLite migration of the same name explains the columns.

CREATE TABLE memories (
    id        BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    digest    BYTEA NOT NULL UNIQUE,
    owner     BYTEA NOT NULL,
    workspace BYTEA NOT NULL,
    agent     BYTEA NOT NULL,
    episodes  BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE episodes (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    memory     BIGINT NOT NULL REFERENCES memories ON DELETE CASCADE,
    digest     BYTEA NOT NULL,
    standing   BIGINT NOT NULL,
    importance DOUBLE PRECISION NOT NULL,
    created_at BIGINT NOT NULL,
    run        TEXT NOT NULL,
    terms      TEXT NOT NULL,
    text       BYTEA NOT NULL,
    UNIQUE (memory, digest)
);
CREATE INDEX episodes_by_standing ON episodes (memory, standing, id);
CREATE INDEX notes_by_standing ON episodes (memory, standing, id) WHERE run = '';

CREATE TABLE postings (
    memory   BIGINT NOT NULL,
    term     TEXT COLLATE "C" NOT NULL,
    standing BIGINT NOT NULL,
    episode  BIGINT NOT NULL,
    PRIMARY KEY (memory, term, standing, episode)
);

CREATE TABLE terms (
    memory   BIGINT NOT NULL,
    term     TEXT COLLATE "C" NOT NULL,
    episodes BIGINT NOT NULL,
    PRIMARY KEY (memory, term)
);

CREATE TABLE facts (
    memory BIGINT NOT NULL REFERENCES memories ON DELETE CASCADE,
    kind   TEXT NOT NULL,
    name   BYTEA NOT NULL,
    value  BYTEA NOT NULL,
    PRIMARY KEY (memory, kind, name)
);
