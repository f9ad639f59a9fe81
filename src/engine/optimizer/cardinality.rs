//! Estimates how many rows a relation has, from what the catalog knows.

use super::selectivity::{self, statistics, stored_column};
use crate::model::Kind;
use crate::model::expr::{Expr, ExprKind};
use crate::model::join::JoinType;
use crate::model::plan::{Derived, Input, JoinedRelations, Relation, Unnest};
use crate::model::side::{Side, Sides};

/// What a list is taken to hold.
const ELEMENTS: f64 = 4.0;
/// The share of its left rows that an anti join is taken to give, at the least.
const UNMATCHED: f64 = 0.1;
/// Products of such counts stay finite.
const MOST_ROWS: f64 = 1e15;

pub fn estimated_rows(relation: &Relation, inputs: &[Input]) -> f64 {
    let of = |rows: &Relation| estimated_rows(rows, inputs);
    let rows = match relation {
        Relation::Scan(input) => inputs[*input].table.rows() as f64,
        Relation::Filter { rows, predicate } => of(rows) * selectivity::of(predicate, inputs),
        Relation::Join(joined) => of_join(joined, inputs),
        Relation::Unnest(Unnest { rows, .. }) => of(rows) * ELEMENTS,
        Relation::Group { keys, .. } if keys.is_empty() => 1.0,
        Relation::Group { rows, keys } | Relation::Distinct { rows, keys, .. } => {
            let rows = of(rows);
            let values = keys.iter().flat_map(|key| distinct_values(&[(key, rows)], inputs));
            values.product::<f64>().min(rows)
        }
        Relation::Limit { rows, count } => of(rows).min(*count as f64),
        Relation::Derived(Derived { rows, .. })
        | Relation::Sort { rows, .. }
        | Relation::AtMost { rows, .. }
        | Relation::Numbered { rows, .. }
        | Relation::RestoreOrder { rows, .. } => of(rows),
    };
    rows.min(MOST_ROWS)
}

fn of_join(JoinedRelations { sides, join }: &JoinedRelations, inputs: &[Input]) -> f64 {
    let passing = (join.condition()).map_or(1.0, |condition| selectivity::of(condition, inputs));
    if let Some(pairs) = join.estimated_pairs {
        return pairs * passing;
    }
    let rows = Sides::from_fn(|side| estimated_rows(&sides[side], inputs));
    let mut counts = Vec::new();
    let mut table_rows = f64::MAX;
    for part in &join.key().parts {
        let keys = Side::BOTH.map(|side| (origin(&part.exprs[side], &sides[side]), rows[side]));
        counts.push(distinct_values(&keys, inputs).into_iter().fold(1.0, f64::max));
        for (key, rows) in keys {
            table_rows = table_rows.min(rows_with(key, rows, inputs));
        }
    }
    let pairs = rows.left * rows.right / distinct_keys(&counts, table_rows) * passing;
    let matched = pairs.min(rows.left);
    let pairs = if join.may_multiply() { pairs } else { matched };
    match join.kind {
        JoinType::Inner | JoinType::Semi => pairs,
        JoinType::Left => pairs.max(rows.left),
        JoinType::Right => pairs.max(rows.right),
        JoinType::Full => pairs.max(rows.left).max(rows.right),
        JoinType::Anti => (rows.left - matched).max(rows.left * UNMATCHED),
    }
}

/// What a column of a query in `relation` is made of, or else `key` itself.
pub fn origin<'a>(key: &'a Expr, relation: &'a Relation) -> &'a Expr {
    match (relation, &key.kind) {
        (Relation::Derived(derived), ExprKind::Column { input, column }) if derived.input == *input => {
            origin(&derived.columns[*column], &derived.rows)
        }
        _ => relation.children().into_iter().fold(key, origin),
    }
}

/// The rows of the table of which `key` is a column, before any filter. For any other key they are `rows`.
pub fn rows_with(key: &Expr, rows: f64, inputs: &[Input]) -> f64 {
    stored_column(key, inputs).map_or(rows, |(input, _)| input.table.rows() as f64)
}

/// The count of distinct values in each of some expressions that are compared with each other. Each comes with the
/// rows of its relation. Where statistics do not tell, the smallest table has each value once, and the others have
/// the same values.
pub fn distinct_values(keys: &[(&Expr, f64)], inputs: &[Input]) -> Vec<f64> {
    let at_most = |&(key, rows): &(&Expr, f64)| {
        let digits = key.ty.exact_digits().filter(|_| key.ty.kind() == Kind::Integer);
        let of_type = digits.map_or(f64::MAX, |digits| 10_f64.powi(digits.whole.into()));
        rows_with(key, rows, inputs).min(of_type)
    };
    let assumed = keys.iter().map(at_most).fold(f64::MAX, f64::min).max(1.0);
    let count = |&(key, _): &(&Expr, f64)| match statistics(key, inputs) {
        Some(known) if known.is_lower_bound => assumed.max(known.distinct as f64),
        Some(known) => known.distinct as f64,
        None => assumed,
    };
    keys.iter().map(count).collect()
}

/// The count of distinct keys whose parts have these `counts` of values, where the smaller table has `rows`.
pub fn distinct_keys(counts: &[f64], rows: f64) -> f64 {
    counts
        .iter()
        .copied()
        .fold(counts.iter().product::<f64>().min(rows), f64::max)
}
