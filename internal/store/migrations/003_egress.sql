-- record is a store.Secret as JSON, whose value is encrypted.
CREATE TABLE secrets (
    project TEXT NOT NULL,
    name    TEXT NOT NULL,
    record  TEXT NOT NULL,
    PRIMARY KEY (project, name)
) STRICT;

-- Its one row, if there is a ceiling on egress, has that ceiling's rules as a JSON array.
CREATE TABLE ceiling (
    record TEXT NOT NULL
) STRICT;
