-- record is a store.Volume as JSON, and bytes is what it held when it was last measured.
CREATE TABLE volumes (
    id      TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    name    TEXT NOT NULL,
    bytes   INTEGER NOT NULL,
    record  TEXT NOT NULL,
    UNIQUE (project, name)
) STRICT;
