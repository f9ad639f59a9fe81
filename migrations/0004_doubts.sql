-- Format version 4.

-- No table changes. The types in a dataset's body have readings and doubts, which an older joind would pass over and
-- so misread the rows. A body without `is_reviewed` gets them when its dataset is first used.
