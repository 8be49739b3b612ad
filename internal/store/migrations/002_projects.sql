-- A name is now unique within its project. used_at is a time, in Unix
-- nanoseconds, after which the sandbox has not been used.
CREATE TABLE sandboxes_2 (
    id      TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    name    TEXT NOT NULL,
    used_at INTEGER NOT NULL,
    record  TEXT NOT NULL,
    UNIQUE (project, name)
) STRICT;

-- Sandboxes that had no clocks get those of paddock create, counted from now.
INSERT INTO sandboxes_2
SELECT id, 'local', name, unixepoch() * 1000000000, json_set(record,
    '$.project', 'local',
    '$.clocks', json_object('idle', 900000000000, 'lifetime', 28800000000000, 'on_idle', 'stop'),
    '$.expires_at', strftime('%Y-%m-%dT%H:%M:%SZ', 'now', '+8 hours'))
FROM sandboxes ORDER BY rowid;
DROP TABLE sandboxes;
ALTER TABLE sandboxes_2 RENAME TO sandboxes;

UPDATE remains SET record = json_set(record, '$.project', 'local');

-- record is an access.Key as JSON.
CREATE TABLE keys (
    id     TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;

-- record is an access.Project as JSON.
CREATE TABLE projects (
    name   TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;

-- record is an audit.Entry as JSON, and time is in Unix seconds.
CREATE TABLE audit (
    seq     INTEGER PRIMARY KEY AUTOINCREMENT,
    time    INTEGER NOT NULL,
    project TEXT NOT NULL,
    sandbox TEXT NOT NULL,
    name    TEXT NOT NULL,
    record  TEXT NOT NULL
) STRICT;
CREATE INDEX audit_by_time ON audit (time);
CREATE INDEX audit_by_project ON audit (project);
CREATE INDEX audit_by_sandbox ON audit (sandbox);
CREATE INDEX audit_by_name ON audit (name);

-- Its one row says how long an entry is kept.
CREATE TABLE audit_retention (
    days INTEGER NOT NULL CHECK (days >= 1)
) STRICT;
INSERT INTO audit_retention VALUES (90);

CREATE TRIGGER audit_is_not_changed BEFORE UPDATE ON audit
BEGIN SELECT RAISE(ABORT, 'the audit record is append-only'); END;
CREATE TRIGGER audit_is_kept BEFORE DELETE ON audit WHEN old.time > unixepoch() - 86400 * (SELECT days FROM audit_retention)
BEGIN SELECT RAISE(ABORT, 'the audit record is append-only'); END;

-- The entries of commands whose ends have yet to be recorded.
CREATE TABLE unconcluded (
    seq INTEGER PRIMARY KEY
) STRICT;
