//! Estimates how many rows a relation has, from what the catalog knows.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::selectivity;
use super::statistics::Statistics;
use crate::model::expr::{Expr, ExprKind};
use crate::model::join::{JoinType, KeyPart};
use crate::model::plan::{Input, JoinedRelations, Relation, Unnest, Window};
use crate::model::side::{Side, Sides};

/// What a list is taken to hold.
const ELEMENTS: f64 = 4.0;
/// The share of its left rows that an anti join is taken to give, at the least.
const UNMATCHED: f64 = 0.1;
/// Products of such counts stay finite.
const MOST_ROWS: f64 = 1e15;

pub fn estimated_rows(relation: &Relation, inputs: &[Input]) -> f64 {
    Estimator::new(inputs).estimate(relation)
}

/// It estimates each relation once.
pub struct Estimator<'a> {
    /// They cover the derived inputs of the relations that have been estimated.
    pub statistics: Statistics<'a>,
    /// By address. Each entry holds its relation, so that no other can get that address.
    known: RefCell<HashMap<usize, (Arc<Relation>, f64)>>,
}

impl<'a> Estimator<'a> {
    pub fn new(inputs: &'a [Input]) -> Self {
        Self {
            statistics: Statistics::new(inputs),
            known: RefCell::default(),
        }
    }

    pub fn rows(&self, relation: &Arc<Relation>) -> f64 {
        let address = Arc::as_ptr(relation).addr();
        if let Some((_, rows)) = self.known.borrow().get(&address) {
            return *rows;
        }
        let rows = self.estimate(relation);
        self.known.borrow_mut().insert(address, (relation.clone(), rows));
        rows
    }

    #[recursive::recursive]
    fn estimate(&self, relation: &Relation) -> f64 {
        let rows: f64 = match relation {
            Relation::Scan(input) => self.statistics.table_rows(*input),
            Relation::SingleRow => 1.0,
            Relation::Derived(derived) => {
                let rows = self.rows(&derived.rows);
                self.statistics.add(derived);
                rows
            }
            Relation::Union(parts) => parts.iter().map(|part| self.rows(part)).sum(),
            Relation::Filter { rows, predicate } => self.rows(rows) * selectivity::of(predicate, &self.statistics),
            Relation::Join(joined) => self.of_join(joined),
            Relation::Unnest(Unnest { rows, .. }) => self.rows(rows) * ELEMENTS,
            Relation::Group { keys, .. } if keys.is_empty() => 1.0,
            Relation::Group { rows, keys } | Relation::Distinct { rows, keys, .. } => {
                self.of_groups(self.rows(rows), keys)
            }
            Relation::Limit { rows, count } => self.rows(rows).min(*count as f64),
            Relation::Offset { rows, count } => (self.rows(rows) - *count as f64).max(0.0),
            Relation::Window(Window { rows, .. })
            | Relation::Shared { rows, .. }
            | Relation::Sort { rows, .. }
            | Relation::AtMost { rows, .. }
            | Relation::Numbered { rows, .. }
            | Relation::RestoreOrder { rows, .. } => self.rows(rows),
        };
        rows.min(MOST_ROWS)
    }

    /// The keys from one table have no more combinations than that has rows.
    fn of_groups(&self, rows: f64, keys: &[Expr]) -> f64 {
        let mut by_table = BTreeMap::<Option<usize>, f64>::new();
        for key in keys.iter().filter(|key| key.reads(&|_| true)) {
            let values = self.statistics.distinct_values(&[(key, rows)])[0];
            let combinations = by_table.entry(self.statistics.table_of(key)).or_insert(1.0);
            *combinations = (*combinations * values).min(self.statistics.rows_with(key, rows));
        }
        by_table.values().product::<f64>().min(rows)
    }

    fn of_join(&self, JoinedRelations { sides, join }: &JoinedRelations) -> f64 {
        let rows = Sides::from_fn(|side| self.rows(&sides[side]));
        let passing = (join.condition()).map_or(1.0, |condition| selectivity::of(condition, &self.statistics));
        if let Some(pairs) = join.estimated_pairs {
            return pairs * passing;
        }
        let parts = &join.key().parts;
        let mut counts = Vec::new();
        let mut table_rows = f64::MAX;
        for part in parts {
            let keys = Side::BOTH.map(|side| (&part.exprs[side], rows[side]));
            counts.push(self.statistics.distinct_values(&keys).into_iter().fold(1.0, f64::max));
            for (key, rows) in keys {
                table_rows = table_rows.min(self.statistics.rows_with(key, rows));
            }
        }
        let pairs = rows.left * rows.right / distinct_keys(&counts, table_rows) * passing;
        let matched = pairs.min(rows.left);
        let pairs = if join.may_multiply() { pairs } else { matched };
        let has_column = |part: &KeyPart| matches!(part.exprs.left.kind, ExprKind::Column { .. });
        match join.kind {
            JoinType::Inner | JoinType::Semi => pairs,
            JoinType::Left => pairs.max(rows.left),
            JoinType::Right => pairs.max(rows.right),
            JoinType::Full => pairs.max(rows.left).max(rows.right),
            // Such are the joins by which `NOT IN` looks for nulls, which are rare.
            JoinType::Anti if !parts.iter().any(has_column) => rows.left,
            JoinType::Anti => (rows.left - matched).max(rows.left * UNMATCHED),
        }
    }
}

/// The count of distinct keys whose parts have these `counts` of values, where the smaller table has `rows`.
pub fn distinct_keys(counts: &[f64], rows: f64) -> f64 {
    counts
        .iter()
        .copied()
        .fold(counts.iter().product::<f64>().min(rows), f64::max)
}
