//! A join that matches all rows, rule by rule, before it outputs any. `otherwise`, `rule`, `order_by` and `fuzzy`
//! need that.
//!
//! 1. Both inputs are `held`, and their rows numbered.
//! 2. Each `rule` is an ordinary join of the rows that are still free, which gives only pairs of numbers.
//! 3. Those `matches` are put in the order of the left rows. A last join, by the right row's number, adds the columns.

mod fuzzy;
mod matches;
mod materialized;
mod rule;

use std::sync::Arc;

use self::fuzzy::{FuzzyPass, FuzzyPlan};
use self::matches::Matches;
use self::materialized::Materialized;
pub use self::rule::Numbers;
use self::rule::{RulePass, RulePlan};
use super::caching::IndexCaching;
use super::mapping::JoinPlan;
use super::observed::Observed;
use super::operator::JoinOperator;
use crate::engine::exec::context::Context;
use crate::engine::exec::estimate::Estimate;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::exec::pipeline::{Consumer, Flow, Producer};
use crate::engine::exec::spill::Spill;
use crate::model::Result;
use crate::model::join::{Join, Matching, Predicate};
use crate::model::side::{Side, Sides};
use crate::model::spec::{Multiple, Strategy};
use crate::runtime::stop::Stop;

/// The memory is divided in so many shares: one for what is held, one for the join that runs, and one for the sorts
/// before and after that.
const SHARES: usize = 3;

/// Such a join, whose inputs are still to be planned.
pub struct MultiRulePlan {
    join: Arc<Join>,
    rules: Vec<(RulePlan, Option<FuzzyPlan>)>,
    output: Layout,
    numbers: Numbers,
    stop: Stop,
}

pub struct MultiRuleJoin {
    join: Arc<Join>,
    /// The positions in each input of the vectors that the rules read, and of those that are output.
    compared: Sides<Vec<usize>>,
    carried: Sides<Vec<usize>>,
    rules: Vec<(RulePass, Option<FuzzyPass>)>,
    keeps_scores: bool,
    assembly: JoinOperator,
    input_bytes: Sides<usize>,
    /// For a lookup.
    caching: Option<IndexCaching>,
}

impl MultiRulePlan {
    /// `output` has only slots that are not computed.
    pub fn new(join: &Arc<Join>, output: Layout, numbers: Numbers, stop: &Stop) -> Result<Self> {
        let rules = join
            .rules()
            .into_iter()
            .enumerate()
            .map(|(position, (predicate, fuzzy))| {
                let rule = RulePlan::new(join, predicate, fuzzy.is_some(), &numbers, stop)?;
                Ok((
                    rule,
                    fuzzy.map(|fuzzy| FuzzyPlan::new(join, position, &predicate.key, fuzzy)),
                ))
            });
        Ok(Self {
            join: join.clone(),
            rules: rules.collect::<Result<_>>()?,
            output,
            numbers,
            stop: stop.clone(),
        })
    }

    fn compared(&self, side: Side) -> Layout {
        let of_rules = self.rules.iter().flat_map(|(rule, _)| rule.reads(side));
        let of_searches = self
            .rules
            .iter()
            .flat_map(|(_, fuzzy)| fuzzy)
            .flat_map(|fuzzy| fuzzy.reads(side));
        of_rules.chain(of_searches).collect()
    }

    /// The columns that it makes itself.
    fn made(&self) -> [Slot; 2] {
        [self.join.rule_number(), self.join.score()].map(Slot::Value)
    }

    fn carried(&self, side: Side) -> Layout {
        let made = self.made();
        let is_own = |slot: &&Slot| !made.contains(slot) && slot.reads(&|input| self.join.side_of(input) == side);
        self.output.slots().filter(is_own).cloned().collect()
    }

    /// What it needs of one side.
    pub fn input_layout(&self, side: Side) -> Layout {
        self.carried(side).with(self.compared(side).slots().cloned())
    }

    /// `estimate` tells what is expected of one side's rows, if they have some layout.
    pub fn map_columns(
        self,
        estimate: &dyn Fn(Side, &Layout) -> Estimate,
        caching: Option<IndexCaching>,
    ) -> Result<MultiRuleJoin> {
        let inputs = Sides::from_fn(|side| self.input_layout(side));
        let compared = Sides::from_fn(|side| self.compared(side));
        let carried = Sides::from_fn(|side| self.carried(side));
        let matching = Matching::Single {
            predicate: Predicate {
                key: rule::number_key(&self.join),
                condition: None,
            },
            multiple: Multiple::All,
        };
        let by_number = rule::part_of(&self.join, self.join.kind, matching, Strategy::Auto);
        let right_number = &self.numbers.rows.right;
        let [rule_number, score] = self.made();
        let keeps_scores = self.output.find(&score).is_some();
        let assembled = Sides {
            left: carried
                .left
                .with([right_number.clone(), rule_number])
                .with(keeps_scores.then_some(score)),
            right: carried.right.with([right_number.clone()]),
        };
        let assembly = JoinPlan::new(&by_number, self.output, &self.stop)?.keyed_by(right_number);
        let estimates = Sides::from_fn(|side| estimate(side, &assembled[side]));
        let part = |name, positions| caching.as_ref().map(|caching| caching.part(name, positions));
        let map_rule = |(position, (rule, fuzzy)): (usize, (RulePlan, Option<FuzzyPlan>))| {
            // Under `pair`, the right rows that are free differ from call to call.
            let kept = |name| part(name, vec![position]).filter(|_| !self.join.is_pairing());
            (
                rule.map_columns(&compared, estimate, kept("rule")),
                fuzzy.map(|fuzzy| fuzzy.map_columns(&compared, estimates, kept("search"))),
            )
        };
        Ok(MultiRuleJoin {
            compared: Sides::from_fn(|side| inputs[side].positions(compared[side].slots())),
            carried: Sides::from_fn(|side| inputs[side].positions(carried[side].slots())),
            rules: self.rules.into_iter().enumerate().map(map_rule).collect(),
            keeps_scores,
            assembly: JoinOperator::new(assembly.map_columns(assembled), estimates, true)
                .with_caching(part("columns", inputs.right.positions(carried.right.slots()))),
            input_bytes: Sides::from_fn(|side| estimate(side, &inputs[side]).bytes()),
            caching,
            join: self.join,
        })
    }
}

impl MultiRuleJoin {
    pub fn join(&self) -> &Arc<Join> {
        &self.join
    }

    pub fn caching(&self) -> Option<&IndexCaching> {
        self.caching.as_ref()
    }

    /// The join that each rule runs.
    pub fn rule_joins(&self) -> impl Iterator<Item = &JoinOperator> {
        self.rules.iter().map(|(rule, _)| rule.join())
    }

    fn fuzzy_passes(&self) -> impl Iterator<Item = &FuzzyPass> {
        self.rules.iter().flat_map(|(_, fuzzy)| fuzzy)
    }

    /// What its searches add to a job's progress.
    pub fn search_progress(&self) -> u64 {
        self.fuzzy_passes().map(FuzzyPass::progress).sum()
    }

    /// What each of its joins has of `memory`.
    pub fn share_of(memory: usize) -> usize {
        memory / SHARES
    }

    pub fn wanted_memory(&self) -> usize {
        let of_joins = self
            .rule_joins()
            .chain([&self.assembly])
            .map(JoinOperator::wanted_memory);
        let of_searches = self.fuzzy_passes().map(FuzzyPass::wanted_memory);
        let is_right_cached = self.caching.is_some() && !self.join.is_pairing();
        let held_bytes = self.input_bytes.left + if is_right_cached { 0 } else { self.input_bytes.right };
        SHARES * of_joins.chain(of_searches).fold(held_bytes, usize::max)
    }

    /// A lookup reads its right side only if one of its indexes is not kept.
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

    pub fn run(&self, cx: Context, inputs: Sides<Producer>, observed: &Observed, consumer: Consumer) -> Flow {
        let cx = Context {
            memory: Self::share_of(cx.memory),
            ..cx
        };
        let spill = Spill::new(cx, cx.memory);
        let held = Sides::from_fn(|side| {
            Materialized::new(cx, &spill, inputs[side], &self.compared[side], &self.carried[side])
        });
        let rows = Sides {
            left: held.left.count()?,
            right: self.count_right(cx, &held.right)?,
        };
        let mut matches = Matches::new(cx, &spill, rows, self.keeps_scores);
        let mut reports = Vec::new();
        for (position, (rule, fuzzy)) in self.rules.iter().enumerate() {
            // The job's answer names the strategy of the join's own rule.
            let of_later_rule = Observed::default();
            let of_rule = if position == 0 { observed } else { &of_later_rule };
            matches.start_rule()?;
            match fuzzy {
                Some(fuzzy) => reports.extend(fuzzy.run(cx, rule, &held, &mut matches, of_rule)?),
                None => rule.run(cx, &held, &mut matches, of_rule)?,
            }
            observed.add(&of_later_rule);
        }
        observed.note_fuzzy(reports.into_iter().reduce(fuzzy::together));
        observed.note_rows_by_rule(matches.rows_by_rule().to_vec());
        let matches = matches.in_order(self.join.outputs_alone(Side::Left, false))?;
        let inputs = Sides::<Producer> {
            left: &|consumer| matches.produce(&held.left, consumer),
            right: &|consumer| held.right.produce_carried(consumer),
        };
        let rows = Sides {
            left: matches.rows(),
            ..rows
        };
        self.assembly
            .for_rows(rows)
            .run(cx, inputs, &Observed::default(), consumer)
    }
}
