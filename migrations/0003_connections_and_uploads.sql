-- Format version 3.

-- The places that the operator has named. A URL may hold a password.
CREATE TABLE connections (
    workspace TEXT NOT NULL,
    name TEXT NOT NULL,
    url TEXT NOT NULL,
    may_write INTEGER NOT NULL,
    PRIMARY KEY (workspace, name)
) STRICT;

-- Resumable uploads. `received` counts the bytes that are synced to the disk.
CREATE TABLE uploads (
    id TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    length INTEGER NOT NULL,
    received INTEGER NOT NULL,
    metadata TEXT,
    expires_at INTEGER NOT NULL
) STRICT;

-- The result of a job that is being written to a connection. A later attempt goes on with it, and joins nothing again.
ALTER TABLE jobs ADD COLUMN sending TEXT;
