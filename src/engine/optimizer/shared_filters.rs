//! Drops the rows of a shared relation that none of its uses keeps. Where each use tests a column, one of those tests
//! must hold, and that can move on below the relation's groups and joins. Each use still applies its own filter.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::conjuncts::{self, Conjunct};
use crate::model::Result;
use crate::model::expr::{Expr, ExprKind};
use crate::model::plan::Relation;

/// By column: what a filter asks of that column alone.
type ColumnTests = IndexMap<Expr, Expr>;

/// By the id of each shared relation that can have one.
pub struct SharedFilters(HashMap<usize, Expr>);

impl SharedFilters {
    /// In `root`, filters have moved as far down as they can. Nothing where there are none.
    pub fn of(root: &Relation) -> Result<Option<Self>> {
        let mut uses = HashMap::<usize, Vec<ColumnTests>>::new();
        for parent in root.all() {
            for child in parent.children() {
                let Relation::Shared { id, rows } = child else { continue };
                let tests = match parent {
                    Relation::Filter { predicate, .. } if is_costly(rows) => column_tests(predicate)?,
                    _ => ColumnTests::new(),
                };
                uses.entry(*id).or_default().push(tests);
            }
        }
        let filters: HashMap<_, _> = (uses.iter())
            .filter_map(|(id, tests)| Some((*id, of_all_uses(tests)?)))
            .collect();
        Ok((!filters.is_empty()).then_some(Self(filters)))
    }

    pub fn apply(&self, relation: &Relation) -> Option<Arc<Relation>> {
        let Relation::Shared { id, rows } = relation else {
            return None;
        };
        let rows = rows.clone().filtered(Some(self.0.get(id)?.clone()));
        Some(Arc::new(Relation::Shared { id: *id, rows }))
    }
}

/// Other rows are about as quick to make as to test, and each use may scan them for itself.
fn is_costly(rows: &Relation) -> bool {
    (rows.all().into_iter()).any(|relation| matches!(relation, Relation::Join(_) | Relation::Group { .. }))
}

fn column_tests(predicate: &Expr) -> Result<ColumnTests> {
    let mut tests = ColumnTests::new();
    for Conjunct { expr, .. } in conjuncts::split(predicate)?.iter().filter(|test| test.is_movable()) {
        let mut columns = expr.nodes().filter(|node| matches!(node.kind, ExprKind::Column { .. }));
        if let Some(column) = columns.next()
            && columns.all(|other| other == column)
        {
            let all = tests
                .get(column)
                .map_or_else(|| expr.clone(), |earlier| earlier.and(expr));
            tests.insert(column.clone(), all);
        }
    }
    Ok(tests)
}

fn of_all_uses(uses: &[ColumnTests]) -> Option<Expr> {
    let on_column = |column: &Expr| {
        let tests: Option<IndexSet<Expr>> = uses.iter().map(|tests| tests.get(column).cloned()).collect();
        Expr::connected(&Vec::from_iter(tests?), Expr::or)
    };
    Expr::connected(&Vec::from_iter(uses.first()?.keys().filter_map(on_column)), Expr::and)
}
