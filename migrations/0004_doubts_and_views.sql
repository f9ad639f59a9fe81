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

-- For a key that reaches only some views: their names, and its fixed parameters, as JSON.
ALTER TABLE keys ADD COLUMN views TEXT;
