-- `key` held a target's key in plain text. The store seals what it finds there, and empties it.
ALTER TABLE targets ADD COLUMN sealed_key BLOB;

ALTER TABLE benchmarks ADD COLUMN started_at TEXT AS (ifnull(body ->> 'started_at', ''));
CREATE INDEX by_started_at ON benchmarks (facet_id, started_at, id, name);

-- `pair` is `key=value`. The table gives a label's benchmarks by creation and by their start, so that
-- a page of a list or of a series reads only its own rows.
CREATE TABLE labels (
    pair TEXT NOT NULL COLLATE NOCASE,
    id INTEGER NOT NULL REFERENCES benchmarks ON DELETE CASCADE,
    started_at TEXT NOT NULL,
    PRIMARY KEY (pair, id)
) WITHOUT ROWID;
CREATE INDEX labels_by_started_at ON labels (pair, started_at, id);
CREATE INDEX labels_of_benchmark ON labels (id);

CREATE TRIGGER benchmark_labelled AFTER INSERT ON benchmarks BEGIN
    INSERT OR IGNORE INTO labels SELECT key || '=' || value, new.id, new.started_at FROM json_each(new.body, '$.labels');
END;

CREATE TRIGGER benchmark_relabelled AFTER UPDATE OF body ON benchmarks
WHEN old.body -> 'labels' IS NOT new.body -> 'labels' OR old.started_at != new.started_at BEGIN
    DELETE FROM labels WHERE id = new.id;
    INSERT OR IGNORE INTO labels SELECT key || '=' || value, new.id, new.started_at FROM json_each(new.body, '$.labels');
END;

-- A benchmark's key figures at each of its loads. `position` is the load's place in the run.
CREATE TABLE readings (
    id INTEGER NOT NULL REFERENCES benchmarks ON DELETE CASCADE,
    load TEXT NOT NULL,
    position INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (id, load)
);

CREATE TABLE sizes (id INTEGER PRIMARY KEY REFERENCES benchmarks ON DELETE CASCADE, team TEXT NOT NULL, bytes INTEGER NOT NULL);
CREATE INDEX sizes_by_team ON sizes (team, bytes);

-- The benchmarks that wait to be read and judged. `cause` is a `Cause` of assessments.rs, and the lowest goes first.
CREATE TABLE unassessed (
    ticket INTEGER PRIMARY KEY AUTOINCREMENT,
    id INTEGER NOT NULL REFERENCES benchmarks ON DELETE CASCADE,
    cause INTEGER NOT NULL
);
CREATE INDEX unassessed_by_cause ON unassessed (cause, ticket);
CREATE INDEX unassessed_of_benchmark ON unassessed (id);
INSERT INTO unassessed (id, cause) SELECT id, 2 FROM benchmarks WHERE state IN ('completed', 'stopped', 'error') ORDER BY id DESC;

CREATE TRIGGER benchmark_ended AFTER UPDATE OF body ON benchmarks
WHEN old.state != new.state AND new.state IN ('completed', 'stopped', 'error') BEGIN
    INSERT INTO unassessed (id, cause) VALUES (new.id, 0);
END;

CREATE TABLE series (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    body TEXT NOT NULL,
    team AS (body ->> 'team'),
    name AS (body ->> 'name'),
    baseline_id AS (body ->> 'baseline_id'),
    UNIQUE (team, name)
);
CREATE INDEX series_by_baseline ON series (baseline_id);

CREATE TABLE schedules (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    body TEXT NOT NULL,
    team AS (body ->> 'team'),
    name AS (body ->> 'name'),
    next_at AS (body ->> 'next_at'),
    UNIQUE (team, name)
);
CREATE INDEX schedules_by_next_at ON schedules (next_at);

CREATE TABLE webhooks (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL, name AS (body ->> 'name') UNIQUE, sealed_address BLOB);

-- What the webhooks have yet to be told.
CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    webhook_id INTEGER NOT NULL REFERENCES webhooks ON DELETE CASCADE,
    message TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    posted_at_s INTEGER NOT NULL DEFAULT (unixepoch()),
    due_at TEXT NOT NULL DEFAULT ''
);

CREATE TABLE audit (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL, team AS (body ->> 'team') STORED);
CREATE INDEX audit_by_team ON audit (team, id);
