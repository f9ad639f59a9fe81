-- Format version 2.

-- A dataset's segments are rows, so that an append is one insert. They are read in the order of `position`.
CREATE TABLE segments (
    dataset TEXT NOT NULL,
    -- 'rows', or 'rejects' for the rows that were skipped.
    part TEXT NOT NULL,
    position INTEGER NOT NULL,
    file TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (dataset, part, position)
) STRICT;

-- The form of `body`. In version 1 it holds the segments, and joind moves them out when it opens the catalog.
ALTER TABLE datasets ADD COLUMN body_version INTEGER NOT NULL DEFAULT 1;
ALTER TABLE datasets DROP COLUMN revision;
ALTER TABLE datasets ADD COLUMN etag TEXT NOT NULL DEFAULT '';
UPDATE datasets SET etag = lower(hex(randomblob(16)));

-- The memory that a queued job asks for, in bytes.
ALTER TABLE jobs ADD COLUMN least_memory INTEGER;
ALTER TABLE jobs ADD COLUMN wanted_memory INTEGER;

-- Files are released in the open, by the code that removes their owners.
DROP TRIGGER release_file;
DROP TRIGGER release_dataset;
DROP TRIGGER release_job;

-- Finished files that the catalog never knew, and when each was first seen.
CREATE TABLE strays (file TEXT PRIMARY KEY, found_at INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- The answers to uploads that came with an Idempotency-Key.
CREATE TABLE upload_receipts (
    workspace TEXT NOT NULL,
    key TEXT NOT NULL,
    digest TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (workspace, key)
) STRICT;
CREATE INDEX upload_receipts_by_expiry ON upload_receipts (expires_at);
