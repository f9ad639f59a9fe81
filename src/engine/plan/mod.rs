//! The physical plan: a tree of operators. Running a job, `/v1/plans`, the budget, the report and the cluster's
//! stages all read it.

mod budget;
mod describe;
mod execution;
mod groups;
mod inputs;
mod joins;
mod node;
mod planner;
mod pushdown;
mod spread;
mod tasks;

pub use self::budget::{Demand, thread_bytes};
pub use self::describe::{planned_joins, slow_joins, steps};
#[cfg(feature = "cluster")]
pub use self::execution::Site;
pub use self::execution::{Execution, Observations};
pub use self::node::Node;
#[cfg(feature = "cluster")]
pub use self::node::{Exchange, Operator, Routing, TASK_SHIFT};
pub use self::planner::Planner;
