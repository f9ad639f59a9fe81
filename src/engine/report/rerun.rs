//! Where more than the keys decides, the matches are counted by running the join: as a full one, with nothing for
//! columns but the sides that each row has, and its key.

use std::sync::Arc;

use arrow::array::AsArray;
use serde::{Deserialize, Serialize};

use super::summary::Summary;
use crate::engine::exec::context::Context;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::exec::pipeline::{self, Flow, Producer, Push};
use crate::engine::keys::shown;
use crate::engine::operators::Summarize;
use crate::engine::plan::{Node, Planner};
use crate::engine::sort::top::Top;
use crate::formats::batch::Batch;
use crate::model::Result;
use crate::model::expr::Expr;
use crate::model::join::{Join, JoinType};
use crate::model::plan::{JoinedRelations, Plan, Relation};
use crate::model::side::{Side, Sides};
use crate::model::spec::Strategy;

pub struct Rerun {
    indicator: usize,
    /// None where the join has no key.
    shown_keys: Option<Sides<usize>>,
}

/// What some of the full join's rows say.
#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    rows: u64,
    unmatched: Sides<Unmatched>,
}

/// The rows of one side that have no match.
#[derive(Default, Serialize, Deserialize)]
struct Unmatched {
    rows: u64,
    /// The first few of their keys. They come in order, so all have one rank.
    keys: Top<i64, Vec<u8>>,
}

impl Unmatched {
    fn offer_once(&mut self, key: &[u8]) {
        if self.keys.items().all(|known| known != key) {
            self.keys.offer(0, || key.to_vec());
        }
    }
}

impl Tally {
    fn add(&mut self, later: &Self) {
        self.rows += later.rows;
        for side in Side::BOTH {
            self.unmatched[side].rows += later.unmatched[side].rows;
            for key in later.unmatched[side].keys.items() {
                self.unmatched[side].offer_once(key);
            }
        }
    }
}

/// Replaces what `summary` says of matches. `tallies` are in order.
pub fn correct(summary: &mut Summary, join: &Join, tallies: &[Tally]) {
    let mut all = Tally::default();
    tallies.iter().for_each(|tally| all.add(tally));
    summary.pairs = all.rows - all.unmatched.left.rows - all.unmatched.right.rows;
    for (side, unmatched) in Side::BOTH.into_iter().zip(all.unmatched.into_array()) {
        summary.sides[side].matched_rows = summary.sides[side].rows - unmatched.rows;
        summary.sides[side].unmatched = unmatched.keys;
    }
    if join.key().parts.is_empty() {
        // Without a key, a side counts as repeating where a row of the other is in several pairs.
        for side in Side::BOTH {
            summary.sides[side].repeats_a_matching_key = summary.pairs > summary.sides[side.other()].matched_rows;
        }
    }
}

impl Rerun {
    /// A tree that gives [tallies](Tally).
    pub fn tree(plan: &Plan, JoinedRelations { sides, join }: &JoinedRelations, planner: &mut Planner) -> Result<Node> {
        let Sides { left, right } = join.inputs.clone();
        let indicator = Slot::Value(Expr::indicator(left, right));
        let keys = (!join.key().parts.is_empty()).then(|| Sides::from_fn(|side| shown::slot(join.key(), side)));
        let layout: Layout = [indicator.clone()]
            .into_iter()
            .chain(keys.clone().into_iter().flat_map(Sides::into_array))
            .collect();
        let full = Join {
            kind: JoinType::Full,
            strategy: Strategy::Auto,
            ..Join::clone(join)
        };
        let full = if plan.reports_on(join) { full.explained() } else { full };
        let relation = Relation::Join(JoinedRelations {
            sides: sides.clone(),
            join: Arc::new(full),
        });
        let rerun = Self {
            indicator: layout.position(&indicator),
            shown_keys: keys.map(|keys| Sides::from_fn(|side| layout.position(&keys[side]))),
        };
        let work = Summarize::new(0, move |cx, rows| rerun.tally(cx, rows[0]));
        planner.summarized(&relation, &layout, plan.keep_order, work)
    }

    fn tally(&self, cx: Context, rows: Producer) -> Flow<Tally> {
        let of_batch = |batch: Batch, push: Push<Tally>| {
            push(Tally {
                rows: batch.rows() as u64,
                unmatched: Sides::from_fn(|side| self.unmatched(&batch, side)),
            })
        };
        let mut all = Tally::default();
        pipeline::run(cx, rows, of_batch, |tally| {
            all.add(&tally);
            Ok(())
        })?;
        Ok(all)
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
                unmatched.offer_once(key);
            }
        }
        unmatched
    }
}
