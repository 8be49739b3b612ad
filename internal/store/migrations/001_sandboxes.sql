-- record is a store.Record as JSON. The other columns repeat what is indexed.
CREATE TABLE sandboxes (
    id     TEXT PRIMARY KEY,
    name   TEXT NOT NULL UNIQUE,
    record TEXT NOT NULL
) STRICT;

-- record is a sandbox.Remains as JSON.
CREATE TABLE remains (
    id     TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;
