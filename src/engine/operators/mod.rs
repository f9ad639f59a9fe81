//! The operators of a physical plan, but for the join. Each is given its inputs as producers, and keeps their order.

mod distinct;
mod project;
mod scan;
mod sequence;
mod sort;

pub use self::distinct::Distinct;
pub use self::project::{Filter, Project, row_too_large};
pub use self::scan::Scan;
pub use self::sequence::{limit, number};
pub use self::sort::Sort;
