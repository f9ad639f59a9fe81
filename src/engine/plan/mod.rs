//! The physical plan: a tree of operators. Running a job, `/v1/plans`, the budget, the report and the cluster's
//! stages all read it.

mod budget;
mod counted_joins;
mod describe;
mod distribution;
mod exchange;
mod execution;
mod groups;
mod inputs;
mod joins;
mod multi_rule;
mod node;
mod planner;
mod profile;
mod row_order;
mod rules;
mod runtime_filters;
mod scan_filters;
mod shared;
mod sorts;
mod summaries;
mod tasks;
mod union;
mod unnest;
mod windows;

pub use self::budget::{Budget, MemoryEstimate, thread_bytes};
pub use self::describe::{planned_joins, slow_joins, steps};
#[cfg(feature = "cluster")]
pub use self::exchange::Exchange;
#[cfg(feature = "cluster")]
pub use self::exchange::HotKeys;
#[cfg(feature = "cluster")]
pub use self::exchange::Purpose;
#[cfg(feature = "cluster")]
pub use self::exchange::Routing;
pub use self::execution::{Execution, Observations, Placement};
pub use self::node::Node;
#[cfg(feature = "cluster")]
pub use self::node::Operator;
#[cfg(feature = "cluster")]
pub use self::node::TASK_SHIFT;
pub use self::planner::{Planner, Sources};
pub use self::profile::Profile;
pub use self::summaries::KeyedRows;
pub use self::tasks::MAX_TASKS;
#[cfg(feature = "cluster")]
pub use self::tasks::TaskSize;
