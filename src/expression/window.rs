//! Types the calls of window functions. The binder makes a column of each, so none is ever evaluated here.

use super::cast::unify;
use super::readings;
use super::tree::ExpressionNode;
use super::types::SqlType;
use crate::model::doubt::Use;
use crate::model::window::Ranking;
use crate::model::{Error, Result};

fn unevaluated(operands: Vec<ExpressionNode>, ty: SqlType) -> ExpressionNode {
    ExpressionNode::call(operands, ty, |_| {
        Err(Error::internal("a window function has no column"))
    })
}

pub fn ranking(ranking: Ranking) -> ExpressionNode {
    let ty = if ranking.is_fraction() {
        SqlType::DOUBLE
    } else {
        SqlType::BIGINT
    };
    unevaluated(Vec::new(), ty)
}

/// `arguments` are the value, and any default.
pub fn value(arguments: Vec<ExpressionNode>, ignores_nulls: bool) -> Result<ExpressionNode> {
    if ignores_nulls {
        arguments[0].admit(Use::NullTest)?;
    }
    let (operands, ty) = unify(arguments, "A value and its default", SqlType::either)?;
    let cells = readings::chosen_cells(&operands);
    Ok(unevaluated(operands, ty).with_cells(&cells))
}
