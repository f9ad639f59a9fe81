-- Format version 4.

-- The types in a dataset's body have readings and doubts, which an older joind would pass over and so misread the
-- rows. A body without `is_reviewed` gets them when its dataset is first used.

-- Jobs with a name. `body` has the job as it was sent, so that its numbers keep their digits.
CREATE TABLE views (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace TEXT NOT NULL,
    name TEXT NOT NULL,
    etag TEXT NOT NULL,
    body TEXT NOT NULL,
    UNIQUE (workspace, name)
) STRICT;

-- What each view's own job names.
CREATE TABLE view_inputs (
    workspace TEXT NOT NULL,
    is_view INTEGER NOT NULL,
    -- A view's name, a dataset's id, or a GLOB pattern for the names of datasets.
    pattern TEXT NOT NULL,
    view_name TEXT NOT NULL,
    PRIMARY KEY (workspace, is_view, pattern, view_name)
) STRICT, WITHOUT ROWID;

-- The state of each view that has a refresh.
CREATE TABLE refreshes (
    workspace TEXT NOT NULL,
    view_name TEXT NOT NULL,
    view_etag TEXT NOT NULL,
    follows_writes INTEGER NOT NULL,
    -- The name that it saves to.
    target TEXT,
    is_due INTEGER NOT NULL DEFAULT 1,
    next_run INTEGER,
    -- Counts the changes to what it reads. The next three columns hold values that this count has had.
    changes INTEGER NOT NULL DEFAULT 1,
    -- After the last change that was no append.
    last_rewrite INTEGER NOT NULL DEFAULT 1,
    -- Before its last job found its inputs.
    queued_changes INTEGER NOT NULL DEFAULT 0,
    -- Before its last job that succeeded did.
    saved_changes INTEGER NOT NULL DEFAULT 0,
    last_job TEXT UNIQUE,
    has_succeeded INTEGER NOT NULL DEFAULT 0,
    -- What the target was made of, and the etag that it got then.
    watermark_digest TEXT,
    watermark_rows INTEGER,
    target_etag TEXT,
    PRIMARY KEY (workspace, view_name)
) STRICT;

-- The view that a job refreshes.
ALTER TABLE jobs ADD COLUMN view_name TEXT;

-- For a key that reaches only some views: their names, and its fixed parameters, as JSON.
ALTER TABLE keys ADD COLUMN views TEXT;
