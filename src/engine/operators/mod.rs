//! The operators of a physical plan, but for the join. Each is given its inputs as producers, and keeps their order.

mod distinct;
mod distinct_on;
mod group;
pub mod partition;
mod project;
mod relabel;
mod scan;
mod sequence;
mod shared;
mod sort;
mod summarize;
mod thinning;
mod union;
mod unnest;
pub mod window;

pub use self::distinct::{Distinct, Repeats};
pub use self::distinct_on::DistinctOn;
pub use self::group::{Accumulators, Group, GroupMethod, PlacedAccumulator};
pub use self::project::{Filter, Project, row_too_large};
pub use self::relabel::{Relabel, Relabelled};
pub use self::scan::{EarlyFilters, Scan, ScanFilter};
pub use self::sequence::{at_most, limit, number, offset};
pub use self::shared::{SharedRows, with_shared};
pub use self::sort::Sort;
pub use self::summarize::{Summarize, summaries};
pub use self::union::Union;
pub use self::unnest::Unnest;
