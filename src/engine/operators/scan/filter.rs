//! A test that a scan applies to its rows itself. It cannot fail, so its place among the others does not show.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::engine::evaluate::compiled::{CompiledExpr, Evaluator};
use crate::engine::evaluate::infallible::{is_safe_condition, reads_only_stored};
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::keys::RuntimeFilter;
use crate::expression::{Comparison, Compiled};
use crate::model::Result;
use crate::model::expr::{Expr, ExprKind};
use crate::runtime::stop::Stop;

pub struct ScanFilter {
    /// What it reads. Only a predicate may read more or fewer than one.
    pub(super) reads: Layout,
    pub(super) test: Test,
    /// Whether a row passes for which the test gives null.
    pub(super) keeps_nulls: bool,
}

pub(super) enum Test {
    /// Of the integers that a column is stored as.
    Range(RangeInclusive<i64>),
    /// With the comparison of two columns' stored integers, where it is just that.
    Predicate(Evaluator, Option<Comparison>),
    /// The join or the sort above drops the same rows, so it need not be applied.
    Runtime(Arc<RuntimeFilter>),
}

/// What a scan can apply of a predicate.
#[derive(Default)]
pub struct EarlyFilters {
    pub filters: Vec<ScanFilter>,
    /// The rows that pass them are just those in which the predicate is true.
    pub are_exact: bool,
}

impl EarlyFilters {
    /// The conjuncts before the first that may fail. `AND` evaluates that one also where those are null.
    pub fn of(predicate: &Expr, stop: &Stop) -> Result<Self> {
        if !reads_only_stored(predicate) {
            return Ok(Self::default());
        }
        let conjuncts = predicate.conjuncts();
        let safe = Vec::from_iter(conjuncts.iter().take_while(|conjunct| is_safe_condition(conjunct)));
        let are_exact = safe.len() == conjuncts.len();
        let mut filters = Vec::<ScanFilter>::new();
        for conjunct in safe {
            let filter = ScanFilter::of_condition(conjunct, !are_exact, stop)?;
            if !filters.last_mut().is_some_and(|last| last.absorb(&filter)) {
                filters.push(filter);
            }
        }
        Ok(Self { filters, are_exact })
    }
}

impl ScanFilter {
    pub fn at_runtime(slot: &Slot, filter: &Arc<RuntimeFilter>) -> Self {
        Self {
            reads: Layout::from_iter([slot.clone()]),
            test: Test::Runtime(filter.clone()),
            keeps_nulls: filter.keeps_nulls,
        }
    }

    fn of_condition(condition: &Expr, keeps_nulls: bool, stop: &Stop) -> Result<Self> {
        let compiled = CompiledExpr::of(&Slot::value(condition), stop)?;
        let reads = Layout::from_iter(compiled.leaves());
        let expression = match &condition.kind {
            ExprKind::Expression(expression) => Some(Compiled::new(expression, stop)?),
            _ => None,
        };
        let range = expression.as_ref().and_then(Compiled::range);
        let comparison = expression.as_ref().and_then(Compiled::comparison);
        Ok(Self {
            test: range.map_or_else(|| Test::Predicate(compiled.over(&reads), comparison), Test::Range),
            reads,
            keeps_nulls,
        })
    }

    /// Takes on the other's work, where both are ranges of one column. Returns whether it did.
    fn absorb(&mut self, other: &Self) -> bool {
        match (&mut self.test, &other.test) {
            (Test::Range(own), Test::Range(range)) if self.reads == other.reads => {
                *own = *own.start().max(range.start())..=*own.end().min(range.end());
                true
            }
            _ => false,
        }
    }
}
