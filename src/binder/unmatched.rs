//! Binds the rows of one side of a join that have no match.

use std::sync::Arc;

use super::derived::Query;
use super::expression::Names;
use super::scope::Scope;
use crate::model::Result;
use crate::model::expr::{Expr, Named};
use crate::model::join::{Join, JoinType};
use crate::model::params::Params;
use crate::model::plan::{JoinedRelations, Relation};
use crate::model::side::{Side, Sides};
use crate::model::spec::Strategy;

/// A join that the job's answers list, with the columns of each side.
pub struct WrittenJoin {
    pub joined: JoinedRelations,
    pub columns: Sides<Vec<Named>>,
}

impl WrittenJoin {
    pub fn unmatched(self, side: Side) -> Result<Query> {
        let JoinedRelations { sides, join } = self.joined;
        // An anti join makes no pairs, and so is quick where keys repeat.
        let is_anti = side == Side::Left && join.is_decided_by_keys();
        let indicator = Named {
            name: "side".into(),
            expr: Expr::indicator(join.inputs.left.clone(), join.inputs.right.clone()),
        };
        let alone = match side {
            Side::Left => "side = 'left_only'",
            Side::Right => "side = 'right_only'",
        };
        let pairs = Scope::of_input(0, "pairs", vec![indicator], None, Params::default());
        let is_alone = pairs.predicate(Some(alone), "")?;
        let join = Arc::new(Join {
            kind: if is_anti { JoinType::Anti } else { JoinType::Full },
            strategy: Strategy::Auto,
            expect: None,
            min_match: None,
            ..Join::clone(&join)
        });
        let joined = Arc::new(Relation::Join(JoinedRelations { sides, join }));
        Ok(Query::new(
            joined.filtered(is_alone.filter(|_| !is_anti)),
            self.columns[side].clone(),
        ))
    }
}
