-- Format version 1. A migration that has been released is never edited; add the next one.
-- Ids are UUIDs as text, times are milliseconds since 1970, and `body` columns are JSON.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

CREATE TABLE keys (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    workspace TEXT NOT NULL,
    read_only INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    revoked_at INTEGER
) STRICT;

CREATE TABLE datasets (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    workspace TEXT NOT NULL,
    name TEXT,
    revision INTEGER NOT NULL,
    expires_at INTEGER,
    body TEXT NOT NULL,
    UNIQUE (workspace, name)
) STRICT;
CREATE INDEX datasets_by_workspace ON datasets (workspace, seq);
CREATE INDEX datasets_by_expiry ON datasets (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE jobs (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    workspace TEXT NOT NULL,
    status TEXT NOT NULL,
    -- When the result is removed, and once it has been, the job itself.
    due_at INTEGER,
    body TEXT NOT NULL,
    -- The datasets as they were when the job was accepted, until it ends.
    inputs TEXT,
    report TEXT,
    products TEXT
) STRICT;
CREATE INDEX jobs_by_workspace ON jobs (workspace, seq);
CREATE INDEX jobs_by_status ON jobs (status, workspace, seq);
CREATE INDEX jobs_by_due ON jobs (due_at) WHERE due_at IS NOT NULL;

-- The stored files that each dataset and job needs.
CREATE TABLE refs (owner TEXT NOT NULL, file TEXT NOT NULL, PRIMARY KEY (owner, file)) STRICT, WITHOUT ROWID;
CREATE INDEX refs_by_file ON refs (file);

-- Files that have lost their last owner, until the collector has seen them.
CREATE TABLE released (file TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TRIGGER release_file AFTER DELETE ON refs WHEN NOT EXISTS (SELECT 1 FROM refs WHERE file = old.file) BEGIN
    INSERT OR IGNORE INTO released VALUES (old.file);
END;
CREATE TRIGGER release_dataset AFTER DELETE ON datasets BEGIN DELETE FROM refs WHERE owner = old.id; END;
CREATE TRIGGER release_job AFTER DELETE ON jobs BEGIN DELETE FROM refs WHERE owner = old.id; END;

CREATE TABLE idempotency (
    workspace TEXT NOT NULL,
    key TEXT NOT NULL,
    digest TEXT NOT NULL,
    job TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (workspace, key)
) STRICT;
CREATE INDEX idempotency_by_expiry ON idempotency (expires_at);

-- Webhooks that are still to be posted.
CREATE TABLE deliveries (
    job TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    url TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    body TEXT NOT NULL
) STRICT;
