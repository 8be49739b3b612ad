-- record is a store.Environment as JSON.
CREATE TABLE environments (
    name   TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;
