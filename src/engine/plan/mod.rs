//! The physical plan: a tree of operators. Running a job, `/v1/plans`, the budget, the report and the cluster's
//! stages all read it.

mod budget;
mod execution;
mod node;
mod planner;
mod pushdown;
mod spread;
mod tasks;

pub use self::budget::{Demand, thread_bytes};
#[cfg(feature = "cluster")]
pub use self::execution::Site;
pub use self::execution::{Execution, Observations};
#[cfg(feature = "cluster")]
pub use self::node::{Exchange, Routing, TASK_SHIFT};
pub use self::node::{Node, Operator};
pub use self::planner::Planner;
