-- record is a store.Secret as JSON, whose value is encrypted.
CREATE TABLE secrets (
    project TEXT NOT NULL,
    name    TEXT NOT NULL,
    record  TEXT NOT NULL,
    PRIMARY KEY (project, name)
) STRICT;
