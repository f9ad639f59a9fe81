//! What the catalog knows of the values of a column, also where a query hands that on as one of its own.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::formats::value::plain::DAY_NANOS;
use crate::model::Kind;
use crate::model::expr::{Expr, ExprKind};
use crate::model::plan::{Derived, Input};
use crate::model::statistics::ColumnStatistics;

/// An input, and a position among its columns.
type ColumnId = (usize, usize);

pub struct Statistics<'a> {
    inputs: &'a [Input],
    /// The stored column that a derived one is. For a union it is that of the first part which has one.
    origins: RefCell<HashMap<ColumnId, ColumnId>>,
}

impl<'a> Statistics<'a> {
    pub fn new(inputs: &'a [Input]) -> Self {
        Self {
            inputs,
            origins: RefCell::default(),
        }
    }

    /// The derived inputs below it must have been added.
    pub fn add(&self, derived: &Derived) {
        for (position, column) in derived.columns.iter().enumerate() {
            if let Some(origin) = self.origin(column) {
                let mut origins = self.origins.borrow_mut();
                origins.entry((derived.input, position)).or_insert(origin);
            }
        }
    }

    fn origin(&self, expr: &Expr) -> Option<ColumnId> {
        match expr.kind {
            ExprKind::Column { input, column } if input < self.inputs.len() => Some((input, column)),
            ExprKind::Column { input, column } => self.origins.borrow().get(&(input, column)).copied(),
            _ => None,
        }
    }

    /// The stored input of which an expression is a column.
    pub fn table_of(&self, expr: &Expr) -> Option<usize> {
        self.origin(expr).map(|(input, _)| input)
    }

    pub fn table_rows(&self, input: usize) -> f64 {
        self.inputs[input].table.rows() as f64
    }

    /// The rows of the table of which `key` is a column, before any filter. For any other key they are `rows`.
    pub fn rows_with(&self, key: &Expr, rows: f64) -> f64 {
        self.table_of(key).map_or(rows, |input| self.table_rows(input))
    }

    /// Integers and dates have no more values than their range holds.
    pub fn of(&self, expr: &Expr) -> Option<ColumnStatistics> {
        let (input, column) = self.origin(expr)?;
        let mut statistics = self.inputs[input].table.statistics(column)?;
        let step = match expr.ty.kind() {
            Kind::Integer => Some(1.0),
            Kind::Date => Some(DAY_NANOS as f64),
            _ => None,
        };
        if let Some((step, [least, greatest])) = step.zip(statistics.range) {
            statistics.distinct = statistics.distinct.min(((greatest - least) / step + 1.0) as u64);
        }
        statistics.distinct = statistics.distinct.max(1);
        Some(statistics)
    }

    /// The count of distinct values in each of some expressions that are compared with each other. Each comes with the
    /// rows of its relation. Where statistics do not tell, the smallest table has each value once, and the others have
    /// the same values.
    pub fn distinct_values(&self, keys: &[(&Expr, f64)]) -> Vec<f64> {
        let at_most = |&(key, rows): &(&Expr, f64)| {
            let digits = key.ty.exact_digits().filter(|_| key.ty.kind() == Kind::Integer);
            let of_type = digits.map_or(f64::MAX, |digits| 10_f64.powi(digits.whole.into()));
            self.rows_with(key, rows).min(of_type)
        };
        let assumed = keys.iter().map(at_most).fold(f64::MAX, f64::min).max(1.0);
        let count = |&(key, _): &(&Expr, f64)| match self.of(key) {
            Some(known) if known.is_lower_bound => assumed.max(known.distinct as f64),
            Some(known) => known.distinct as f64,
            None => assumed,
        };
        keys.iter().map(count).collect()
    }
}
