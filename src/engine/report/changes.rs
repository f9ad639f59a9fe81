//! Counts what a join's `changes` finds, by running the join with that column alone.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::AsArray;
use serde::{Deserialize, Serialize};

use crate::engine::exec::context::Context;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::exec::pipeline::{self, Flow, Producer};
use crate::engine::operators::Summarize;
use crate::engine::plan::{Node, Planner};
use crate::formats::batch::Batch;
use crate::model::Result;
use crate::model::expr::{Changes, Expr, ExprKind};
use crate::model::plan::{JoinedRelations, Plan, Relation};
use crate::model::report::ChangesReport;

pub struct ChangeCount {
    tree: Node,
    changes: Arc<Changes>,
}

impl ChangeCount {
    /// Nothing where no such count is asked for.
    pub fn new(plan: &Plan, joined: &JoinedRelations, planner: &mut Planner) -> Result<Option<Self>> {
        let asked = joined.join.changes.as_ref().filter(|_| plan.reports_on(&joined.join));
        let Some(
            expr @ Expr {
                kind: ExprKind::Changes(changes),
                ..
            },
        ) = asked
        else {
            return Ok(None);
        };
        let layout = Layout::from_iter([Slot::value(expr)]);
        let counted = changes.clone();
        let work = Summarize::new(0, move |cx, rows| Tally::of(&counted, cx, rows[0]));
        Ok(Some(Self {
            tree: planner.summarized(&Relation::Join(joined.clone()), &layout, false, work)?,
            changes: changes.clone(),
        }))
    }

    pub fn tree(&self) -> &Node {
        &self.tree
    }

    pub fn report(&self, tallies: &[Tally]) -> ChangesReport {
        let rows_of = |column: usize| tallies.iter().map(|tally| tally.by_column[column]).sum::<u64>();
        let columns = self.changes.columns.iter().enumerate();
        ChangesReport {
            rows: tallies.iter().map(|tally| tally.rows).sum(),
            columns: columns
                .map(|(column, (name, _))| (name.clone(), rows_of(column).into()))
                .collect(),
        }
    }
}

/// The changed rows among some.
#[derive(Serialize, Deserialize)]
pub struct Tally {
    rows: u64,
    by_column: Vec<u64>,
}

impl Tally {
    fn of(changes: &Changes, cx: Context, lists: Producer) -> Flow<Self> {
        let positions: HashMap<&str, usize> = changes.columns.iter().map(|(name, _)| name.as_str()).zip(0..).collect();
        let mut by_column = vec![0_u64; positions.len()];
        let mut rows = 0;
        let tally = |batch: Batch| {
            let lists = batch.array(0).as_list::<i32>();
            rows += lists.offsets().lengths().filter(|length| *length > 0).count() as u64;
            let changed = lists.values().as_string::<i32>();
            for item in lists.offsets()[0]..lists.offsets()[batch.rows()] {
                by_column[positions[changed.value(item as usize)]] += 1;
            }
            Ok(())
        };
        pipeline::run(cx, lists, |batch, push| push(batch), tally)?;
        Ok(Self { rows, by_column })
    }
}
