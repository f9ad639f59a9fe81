//! The operators of a join that matches all rows, rule by rule, before it outputs any. `otherwise`, `rule`, `order_by`
//! and `fuzzy` need that. `plan/multi_rule.rs` shows the nodes that they make up.
//!
//! 1. Both inputs are `materialized`, and their rows numbered.
//! 2. Each `rule` has a pass over the rows that are still free, which adds pairs of numbers to the `matches`.
//! 3. Those are put in the order of the left rows. A last join, by the right row's number, adds the columns.

mod best_rows;
mod fuzzy;
mod matches;
mod materialized;
mod rule;

use std::sync::Arc;

pub use self::best_rows::RowChoice;
pub use self::fuzzy::{FuzzyPass, FuzzyPlan};
pub use self::matches::Matches;
pub use self::materialized::{Materialize, Materialized, Piece};
pub use self::rule::RulePass;
use super::caching::IndexCaching;
use super::observed::Observed;
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{Flow, Producer};
use crate::engine::exec::spill::Spill;
use crate::engine::exec::subplan::WorkTables;
use crate::model::join::Join;
use crate::model::report::FuzzyReport;
use crate::model::side::{Side, Sides};

/// The memory is divided in so many shares: one for what is materialized, one for the join that runs, and one for the
/// sorts before and after that.
const SHARES: usize = 3;

/// Keeps the matches from the first pass to the last join.
pub struct MultiRuleJoin {
    pub join: Arc<Join>,
    /// Whether the scores of fuzzy rules are output.
    pub keeps_scores: bool,
    /// For a lookup.
    pub caching: Option<IndexCaching>,
}

impl MultiRuleJoin {
    /// What each of its subplans has of `memory`.
    pub fn share_of(memory: usize) -> usize {
        memory / SHARES
    }

    /// `of_subplans` is what each join and each search in its subplans wants. They run one at a time.
    pub fn wanted_memory(&self, input_bytes: Sides<usize>, of_subplans: impl Iterator<Item = usize>) -> usize {
        let is_right_cached = self.caching.is_some() && !self.join.is_pairing();
        let materialized_bytes = input_bytes.left + if is_right_cached { 0 } else { input_bytes.right };
        SHARES * of_subplans.fold(materialized_bytes, usize::max)
    }

    /// A lookup reads its right side only if one of its indexes is not cached.
    fn count_right(&self, cx: Context, right: &Materialized) -> Flow<u64> {
        if let Some(caching) = &self.caching
            && let Some(rows) = caching
                .part("rows", Vec::new())
                .get_or_build(cx, 0, |_, _| right.count().map(Some))?
        {
            return Ok(**rows);
        }
        right.count()
    }

    /// Before the first pass, all rows are free.
    pub fn start<'a>(&self, cx: Context<'a>, spill: &'a Spill<'a>, sides: &Sides<Materialized>) -> Flow<Matches<'a>> {
        let rows = Sides {
            left: sides.left.count()?,
            right: self.count_right(cx, &sides.right)?,
        };
        Ok(Matches::new(cx, spill, rows, self.keeps_scores))
    }

    /// After the last pass, it notes what the passes found, and gives `last_join` the matches and the right rows.
    pub fn finish(
        &self,
        sides: &Sides<Materialized>,
        matches: Matches,
        reports: Vec<FuzzyReport>,
        observed: &Observed,
        last_join: impl FnOnce(WorkTables) -> Flow,
    ) -> Flow {
        observed.note_fuzzy(reports.into_iter().reduce(fuzzy::together));
        observed.note_rows_by_rule(matches.rows_by_rule().to_vec());
        let right_rows = matches.side_rows(Side::Right);
        let matches = matches.in_order(self.join.outputs_alone(Side::Left, false))?;
        let rows = Sides::<Producer> {
            left: &|consumer| matches.produce(&sides.left, consumer),
            right: &|consumer| sides.right.produce_carried(consumer),
        };
        let counts = Sides {
            left: matches.rows(),
            right: right_rows,
        };
        last_join(WorkTables { rows, counts })
    }
}
