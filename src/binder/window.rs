//! Makes columns of the window functions that expressions call.

use std::sync::Arc;

use super::derived::InputNumbers;
use crate::model::Result;
use crate::model::expr::{Expr, SortExpr, Written};
use crate::model::plan::Relation;

/// The rows with a column for each window function that `exprs` call. They then read those columns instead.
pub fn plan(numbers: &InputNumbers, rows: Arc<Relation>, exprs: &mut [&mut Expr]) -> Result<Arc<Relation>> {
    todo!("window")
}

/// The rows with their numbers within each partition, from 1. The keys are compared as they are, with no conversion.
pub fn row_number(
    numbers: &InputNumbers,
    rows: Arc<Relation>,
    partition: Vec<Expr>,
    order: Vec<SortExpr>,
    written: &Written,
) -> Result<(Arc<Relation>, Expr)> {
    todo!("window")
}
