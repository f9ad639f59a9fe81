//! Queries, and the derived inputs that are made of them.

use std::cell::Cell;
use std::sync::Arc;

use crate::model::expr::{Expr, Named};
use crate::model::limits;
use crate::model::plan::{Derived, Relation, RowOrder};

#[derive(Clone)]
pub struct Query {
    pub rows: Arc<Relation>,
    pub select: Vec<Named>,
    pub partition_by: Vec<usize>,
}

impl Query {
    pub fn new(rows: Arc<Relation>, select: Vec<Named>) -> Self {
        Self {
            rows,
            select,
            partition_by: Vec::new(),
        }
    }

    pub fn exprs(&self) -> Vec<Expr> {
        self.select.iter().map(|named| named.expr.clone()).collect()
    }

    /// The same names for other expressions.
    pub fn with_exprs(&self, rows: Arc<Relation>, exprs: impl IntoIterator<Item = Expr>) -> Self {
        let named = |(own, expr): (&Named, Expr)| Named {
            name: own.name.clone(),
            expr,
        };
        Self::new(rows, self.select.iter().zip(exprs).map(named).collect())
    }
}

/// Gives out numbers that no stored input can have, each once.
#[derive(Default)]
pub struct InputNumbers(Cell<usize>);

impl InputNumbers {
    pub fn next(&self) -> usize {
        self.0.set(self.0.get() + 1);
        limits::INPUTS + self.0.get()
    }

    /// A new input with these columns, and the expressions that read them.
    pub fn derived(&self, rows: Arc<Relation>, columns: Vec<Expr>, order: RowOrder) -> (Arc<Relation>, Vec<Expr>) {
        derived(self.next(), rows, columns, order)
    }

    /// A new input with a query's columns.
    pub fn derived_query(&self, query: &Query, order: RowOrder) -> Query {
        let (rows, columns) = self.derived(query.rows.clone(), query.exprs(), order);
        query.with_exprs(rows, columns)
    }

    /// The same rows, which are computed once however often they are used.
    pub fn shared(&self, rows: Arc<Relation>) -> Arc<Relation> {
        match *rows {
            Relation::Scan(_) | Relation::SingleRow | Relation::Shared { .. } => rows,
            _ => Arc::new(Relation::Shared { id: self.next(), rows }),
        }
    }
}

/// The input with this number and these columns, and the expressions that read them.
pub fn derived(input: usize, rows: Arc<Relation>, columns: Vec<Expr>, order: RowOrder) -> (Arc<Relation>, Vec<Expr>) {
    let read = |(position, column): (usize, &Expr)| Expr::column(input, position, &column.ty);
    let readers = columns.iter().enumerate().map(read).collect();
    let derived = Derived {
        input,
        order: if is_limited(&rows) { RowOrder::Needed } else { order },
        rows,
        columns,
        row_number: None,
    };
    (Arc::new(Relation::Derived(derived)), readers)
}

pub fn is_limited(rows: &Relation) -> bool {
    matches!(rows, Relation::Limit { .. } | Relation::Offset { .. })
}

/// The limit stands below the offset, where a sort can go by it.
pub fn limited(mut rows: Arc<Relation>, limit: Option<u64>, offset: u64) -> Arc<Relation> {
    if let Some(limit) = limit {
        let count = if limit == 0 { 0 } else { limit.saturating_add(offset) };
        rows = Arc::new(Relation::Limit { rows, count });
    }
    match offset {
        0 => rows,
        count => Arc::new(Relation::Offset { rows, count }),
    }
}
