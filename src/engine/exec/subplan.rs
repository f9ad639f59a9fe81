//! A subplan is a tree that an operator runs when it chooses to, on rows that it supplies itself. The leaves of that
//! tree read those rows, as its *work tables*.

use super::context::Context;
use super::pipeline::{Consumer, Flow, Producer};
use crate::model::side::Sides;

#[derive(Clone, Copy)]
pub struct WorkTables<'a> {
    pub rows: Sides<Producer<'a>>,
    /// A join in the subplan picks its strategy by these, and not by the plan's estimates.
    pub counts: Sides<u64>,
}

/// Runs it with the memory of the context that it is given.
pub type Subplan<'a> = &'a (dyn Fn(Context, WorkTables, Consumer) -> Flow + Sync);
