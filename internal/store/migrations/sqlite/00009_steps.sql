-- +goose Up

-- The same index, but for its condition. To test IN, SQLite built a temporary table for each entry that it stored.
DROP INDEX journal_steps;
CREATE INDEX journal_steps ON journal (run, seq, kind) WHERE kind = 'agent.turn' OR kind = 'agent.step' OR kind = 'run.outcome';
