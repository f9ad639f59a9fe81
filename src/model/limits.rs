//! The limits that no flag changes.

pub const COLUMNS: usize = 10_000;
/// Bytes in a record, and in a page of rows.
pub const RECORD_BYTES: usize = 16 << 20;
/// The most lines that `skip_footer` takes, since they are held in memory.
pub const FOOTER_LINES: u64 = 10_000;
/// Levels of nesting, in data and in expressions.
pub const NESTING: usize = 64;
pub const EXPRESSION_TERMS: usize = 1_000;
pub const INPUTS: usize = 64;
pub const QUERY_NESTING: usize = 16;
/// Inputs of one job that are views, with those within these.
pub const VIEWS: usize = 64;
/// Of the jobs of those views together.
pub const VIEW_BYTES: usize = 4 << 20;
/// Words, values and signs in one statement.
pub const SQL_TOKENS: usize = 100_000;
/// `UNION`, `INTERSECT` and `EXCEPT` in one statement.
pub const SET_OPERATIONS: usize = 64;
/// Of one `GROUP BY`.
pub const GROUPING_SETS: usize = 256;
/// In one query: those that differ in their partition or their order. Each takes a sort.
pub const WINDOWS: usize = 64;
/// Of one `generate_series`, which is a list until it is unnested.
pub const SERIES_VALUES: usize = 1_000_000;
/// Of one `VALUES`.
pub const VALUES_ROWS: usize = 5_000;
/// In the plan of one statement, where a `WITH` query counts each time that it is used.
pub const RELATIONS: usize = 50_000;
/// In the plan of one statement, with those that stand for subqueries.
pub const JOINS: usize = 500;
/// Relations of one statement that each stand on the next.
pub const PLAN_DEPTH: usize = 1_000;
/// `SELECT` in one statement.
pub const SELECTS: usize = 1_000;
/// Datasets in all of a job's unions together.
pub const STACKED_DATASETS: usize = 10_000;
/// Rules in one join's `otherwise`.
pub const FURTHER_RULES: usize = 32;
/// Aggregates with `DISTINCT` in one `group_by`. Each takes a pass over the rows.
pub const DISTINCT_AGGREGATES: usize = 64;
/// Orders by which the percentiles and modes of one `group_by` go. Each takes a sort of the rows.
pub const RANKINGS: usize = 64;
/// Keys that a fuzzy rule gives one left row.
pub const FUZZY_TOP: usize = 100;
/// Of the text that a fuzzy rule compares.
pub const FUZZY_KEY_BYTES: usize = 10_000;
pub const PARTITIONS: usize = 10_000;
pub const REQUEST_BYTES: usize = 1 << 20;
/// A job is stored and listed inside a few more levels, and readers of JSON stop at 128.
pub const REQUEST_NESTING: usize = 100;
pub const PAGE_ROWS: u64 = 10_000;
/// Rows of a result that can be paged through.
pub const PREVIEW_ROWS: u64 = 100_000;
/// Runs of a job, those that a crash cut short included.
pub const ATTEMPTS: u32 = 3;
pub const DECIMAL_DIGITS: u8 = 38;
