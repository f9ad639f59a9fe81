//! Counts what a join's `changes` finds, by running the join with that column alone.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::AsArray;

use crate::engine::layout::{Layout, Slot};
use crate::engine::pipeline::{self, Flow};
use crate::engine::plan::{Demand, Execution, Node, Planner};
use crate::formats::batch::Batch;
use crate::model::Result;
use crate::model::plan::{JoinedRelations, Plan, Relation};
use crate::model::report::ChangesReport;
use crate::model::term::{Changes, Source, Term};

pub struct ChangeCount {
    tree: Node,
    changes: Arc<Changes>,
}

impl ChangeCount {
    /// Nothing where no such count is asked for.
    pub fn new(plan: &Plan, joined: &JoinedRelations, planner: &mut Planner) -> Result<Option<Self>> {
        let asked = joined.join.changes.as_ref().filter(|_| plan.reports_on(&joined.join));
        let Some(
            term @ Term {
                source: Source::Changes(changes),
                ..
            },
        ) = asked
        else {
            return Ok(None);
        };
        let layout = Layout::from_iter([Slot::value(term)]);
        Ok(Some(Self {
            tree: planner.embedded(&Relation::Join(joined.clone()), &layout, false)?,
            changes: changes.clone(),
        }))
    }

    pub fn progress(&self) -> u64 {
        self.tree.progress()
    }

    pub fn demand(&self) -> Demand {
        Demand::new(&[&self.tree], 0)
    }

    pub fn run(&self, execution: Execution) -> Flow<ChangesReport> {
        let names = || self.changes.columns.iter().map(|(name, _)| name.as_str());
        let positions: HashMap<&str, usize> = names().zip(0..).collect();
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
        let cx = execution.context(self.tree.id());
        pipeline::run(cx, &execution.producer(&self.tree), |batch, push| push(batch), tally)?;
        Ok(ChangesReport {
            rows,
            columns: names()
                .zip(by_column)
                .map(|(name, rows)| (name.into(), rows.into()))
                .collect(),
        })
    }
}
