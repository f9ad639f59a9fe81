//! The parts of a predicate that `AND` joins, and which of them may be applied earlier than they were written.

use arrow::datatypes::DataType;

use crate::engine::evaluate::infallible::{self, reads_only_stored};
use crate::engine::exec::layout::Slot;
use crate::expression::{Argument, Compiled};
use crate::model::Result;
use crate::model::expr::{Expr, ExprKind};
use crate::runtime::stop::Stop;

pub struct Conjunct {
    pub expr: Expr,
    /// The inputs whose columns it reads. It is empty for one that must stay where it is.
    pub inputs: Vec<usize>,
    /// The one input of a conjunct that takes time, such as a regular expression, where no conjunct may fail.
    pub costly_input: Option<usize>,
}

impl Conjunct {
    pub fn is_movable(&self) -> bool {
        !self.inputs.is_empty()
    }

    /// Whether it is movable, or would be if it took less time.
    pub fn is_infallible(&self) -> bool {
        self.is_movable() || self.costly_input.is_some()
    }

    /// Whether it may move to rows that have only the inputs for which `is_there` holds.
    pub fn may_move_to(&self, is_there: impl Fn(usize) -> bool) -> bool {
        self.is_movable() && self.inputs.iter().copied().all(is_there)
    }
}

/// In order. Only one that cannot fail is movable, since it then meets rows that no join would have kept.
pub fn split(predicate: &Expr) -> Result<Vec<Conjunct>> {
    let exprs = predicate.conjuncts();
    // Text in quotes is read as true or false only beside another condition.
    if exprs.iter().any(|expr| expr.ty.data != DataType::Boolean) {
        return Ok(vec![Conjunct {
            expr: predicate.clone(),
            inputs: Vec::new(),
            costly_input: None,
        }]);
    }
    let mut conjuncts = Vec::new();
    let mut earlier_may_fail = false;
    let mut any_may_fail = false;
    for expr in exprs {
        let mut inputs = Vec::new();
        let mut costly_input = None;
        if let ExprKind::Expression(expression) = &expr.kind {
            let compiled = Compiled::new(expression, &Stop::default())?;
            earlier_may_fail |= !compiled.is_cheap();
            // Whether one that compares two inputs moves depends on their sizes, so it must not hide a failure.
            inputs = inputs_of(&compiled)
                .filter(|inputs| compiled.is_cheap() && (inputs.len() == 1 || !earlier_may_fail))
                .unwrap_or_default();
            any_may_fail |= compiled.may_fail() || !reads_only_stored(&expr);
            if !compiled.is_cheap()
                && let Some(&[only]) = inputs_of(&compiled).as_deref()
            {
                costly_input = Some(only);
            }
        }
        conjuncts.push(Conjunct {
            expr,
            inputs,
            costly_input,
        });
    }
    for conjunct in &mut conjuncts {
        conjunct.costly_input.take_if(|_| any_may_fail);
    }
    Ok(conjuncts)
}

/// Nothing where it reads anything but columns.
fn inputs_of(compiled: &Compiled) -> Option<Vec<usize>> {
    let inputs = compiled.arguments().map(|argument| match argument {
        Argument::Expr(Expr {
            kind: ExprKind::Column { input, .. },
            ..
        }) => Some(*input),
        _ => None,
    });
    let mut inputs = inputs.collect::<Option<Vec<_>>>()?;
    inputs.sort_unstable();
    inputs.dedup();
    Some(inputs)
}

/// The predicate that has these conjuncts, if there are any.
pub fn all(conjuncts: impl IntoIterator<Item = Conjunct>) -> Option<Expr> {
    let exprs = Vec::from_iter(conjuncts.into_iter().map(|conjunct| conjunct.expr));
    Expr::connected(&exprs, Expr::and)
}

/// Whether it does not show on which rows these are evaluated.
pub fn cannot_fail(exprs: &[&Expr]) -> bool {
    exprs.iter().all(|expr| infallible::cannot_fail(&Slot::value(expr)))
}
