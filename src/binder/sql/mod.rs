//! Binds a job's `sql` to the relations that any job has.
//!
//! The clauses of a query call each other, since any may hold another query. So they are all methods of
//! [`Context`], and each file has those of one clause.

mod conjuncts;
mod context;
mod decorrelate;
mod from;
mod grouping;
mod join;
mod join_on;
mod query;
mod resolver;
mod scope;
mod select;
mod set_operation;
mod set_returning;
mod statement;
mod subquery;
mod syntax;
mod unnest;
mod where_clause;

use std::collections::HashMap;
use std::sync::Arc;

use self::context::Context;
pub use self::statement::Statement;
use super::derived::Query;
use super::unmatched::WrittenJoin;
use crate::model::plan::{Input, Relation};
use crate::model::spec::JobSpec;
use crate::model::{Error, Result, Warning, names};

pub struct BoundStatement {
    pub query: Query,
    /// Those that the report lists, in its order.
    pub joins: Vec<WrittenJoin>,
    pub inputs: Vec<Input>,
    pub warnings: Vec<Warning>,
}

impl Statement<'_> {
    pub fn bind(self, spec: &JobSpec) -> Result<BoundStatement> {
        let sql = spec.sql.as_ref().ok_or_else(|| Error::internal("a job has no SQL"))?;
        let bound = sql
            .statement()
            .and_then(|parsed| Context::of(&self).query(&parsed.query));
        let mut query = bound.map_err(|error| error.at(&self.pointer))?;
        let names = names::unique(&Vec::from_iter(query.select.iter().map(|named| &named.name)));
        for (column, name) in query.select.iter_mut().zip(names) {
            column.name = name;
        }
        query.rows = without_lone_shares(&query.rows);
        let mut columns = self.join_columns.into_inner();
        let listed = query.rows.joins().into_iter().filter(|joined| joined.join.is_listed());
        let joins = listed.filter_map(|joined| {
            Some(WrittenJoin {
                columns: columns.remove(&joined.join.pointer)?,
                joined: joined.clone(),
            })
        });
        Ok(BoundStatement {
            joins: joins.collect(),
            query,
            inputs: self.inputs.into_inner(),
            warnings: self.warnings.into_inner(),
        })
    }
}

/// What is used once need not be kept, and the optimizer can then see into it.
fn without_lone_shares(root: &Arc<Relation>) -> Arc<Relation> {
    fn rewritten(relation: &Relation, uses: &HashMap<usize, usize>) -> Arc<Relation> {
        match relation {
            Relation::Shared { id, rows } if uses[id] == 1 => rewritten(rows, uses),
            _ => {
                let mut relation = relation.clone();
                for child in relation.children_mut() {
                    *child = rewritten(child, uses);
                }
                Arc::new(relation)
            }
        }
    }
    let mut uses = HashMap::new();
    for relation in root.all() {
        if let Relation::Shared { id, .. } = relation {
            *uses.entry(*id).or_default() += 1;
        }
    }
    rewritten(root, &uses)
}
