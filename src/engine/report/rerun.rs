//! Where more than the keys decides, the matches are counted by running the join: as a full one, with nothing for
//! columns but the sides that each row has, and its key.

use std::sync::Arc;

use arrow::array::AsArray;

use super::summary::Summary;
use crate::engine::keys::shown;
use crate::engine::layout::{Layout, Slot};
use crate::engine::pipeline::{self, Flow, Push};
use crate::engine::plan::{Demand, Execution, Node, Planner};
use crate::engine::top::Top;
use crate::formats::batch::Batch;
use crate::model::Result;
use crate::model::join::Join;
use crate::model::plan::{JoinedRelations, Plan, Relation};
use crate::model::side::{Side, Sides};
use crate::model::spec::{JoinKind, Strategy};
use crate::model::term::Term;

pub struct Rerun {
    tree: Node,
    indicator: usize,
    /// None where the join has no key.
    shown_keys: Option<Sides<usize>>,
}

/// The rows of one side, in one batch, that have no match.
#[derive(Default)]
struct Unmatched {
    rows: u64,
    /// The first few of their keys.
    keys: Top<usize, Vec<u8>>,
}

fn offer_once<Rank: Ord>(keys: &mut Top<Rank, Vec<u8>>, rank: Rank, key: &[u8]) {
    if keys.items().all(|known| known != key) {
        keys.offer(rank, || key.to_vec());
    }
}

impl Rerun {
    pub fn new(plan: &Plan, JoinedRelations { sides, join }: &JoinedRelations, planner: &mut Planner) -> Result<Self> {
        let Sides { left, right } = join.inputs.clone();
        let indicator = Slot::Value(Term::indicator(left, right));
        let keys = (!join.key.parts.is_empty()).then(|| Sides::from_fn(|side| shown::slot(&join.key, side)));
        let layout: Layout = [indicator.clone()]
            .into_iter()
            .chain(keys.clone().into_iter().flat_map(Sides::into_array))
            .collect();
        let full = Join {
            kind: JoinKind::Full,
            strategy: Strategy::Auto,
            ..Join::clone(join)
        };
        let full = if plan.reports_on(join) { full.explained() } else { full };
        let relation = Relation::Join(JoinedRelations {
            sides: sides.clone(),
            join: Arc::new(full),
        });
        Ok(Self {
            tree: planner.embedded(&relation, &layout, plan.keep_order)?,
            indicator: layout.position(&indicator),
            shown_keys: keys.map(|keys| Sides::from_fn(|side| layout.position(&keys[side]))),
        })
    }

    pub fn progress(&self) -> u64 {
        self.tree.progress()
    }

    pub fn demand(&self) -> Demand {
        Demand::new(&[&self.tree], 0)
    }

    /// Replaces what `summary` says of matches.
    pub fn correct(&self, summary: &mut Summary, execution: Execution) -> Flow {
        summary.pairs = 0;
        for side in Side::BOTH {
            summary.sides[side].matched_rows = summary.sides[side].rows;
            summary.sides[side].unmatched = Top::default();
        }
        let tally = |batch: Batch, push: Push<_>| {
            push((batch.rows() as u64, Sides::from_fn(|side| self.unmatched(&batch, side))))
        };
        let add = |(rows, unmatched): (u64, Sides<Unmatched>)| {
            summary.pairs += rows - unmatched.left.rows - unmatched.right.rows;
            for side in Side::BOTH {
                summary.sides[side].matched_rows -= unmatched[side].rows;
                // The batches come in order, so all keys may have one rank.
                unmatched[side]
                    .keys
                    .items()
                    .for_each(|key| offer_once(&mut summary.sides[side].unmatched, 0, key));
            }
            Ok(())
        };
        pipeline::run(
            execution.context(self.tree.id()),
            &execution.producer(&self.tree),
            tally,
            add,
        )?;
        if self.shown_keys.is_none() {
            // Without a key, a side counts as repeating where a row of the other is in several pairs.
            for side in Side::BOTH {
                summary.sides[side].repeats_a_matching_key = summary.pairs > summary.sides[side.other()].matched_rows;
            }
        }
        Ok(())
    }

    fn unmatched(&self, batch: &Batch, side: Side) -> Unmatched {
        let word = Some(if side == Side::Left { "left_only" } else { "right_only" });
        let keys = self
            .shown_keys
            .map(|positions| batch.array(positions[side]).as_binary::<i32>());
        let mut unmatched = Unmatched::default();
        for (row, _) in batch
            .array(self.indicator)
            .as_string::<i32>()
            .iter()
            .enumerate()
            .filter(|(_, own)| *own == word)
        {
            unmatched.rows += 1;
            if !unmatched.keys.is_full()
                && let Some(key) = keys.map(|keys| keys.value(row))
                && shown::parts(key).iter().all(Option::is_some)
            {
                offer_once(&mut unmatched.keys, row, key);
            }
        }
        unmatched
    }
}
