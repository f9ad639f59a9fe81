//! The operators of a physical plan, but for the join. Each is given its inputs as producers, and keeps their order.

mod accumulators;
mod distinct;
mod distinct_on;
mod group;
mod group_table;
mod hash_aggregate;
mod hash_stage;
mod late_reader;
pub mod partition;
mod project;
mod relabel;
mod scan;
mod scan_filter;
mod sequence;
mod sort;
mod summarize;
mod unnest;

pub use self::accumulators::{Accumulators, PlacedAccumulator};
pub use self::distinct::{Distinct, Repeats};
pub use self::distinct_on::DistinctOn;
pub use self::group::{Group, GroupMethod};
pub use self::project::{Filter, Project, row_too_large};
pub use self::relabel::{Relabel, Relabelled};
pub use self::scan::Scan;
pub use self::scan_filter::{EarlyFilters, ScanFilter};
pub use self::sequence::{at_most, limit, number};
pub use self::sort::Sort;
pub use self::summarize::{Summarize, summaries};
pub use self::unnest::Unnest;
