//! A join that matches all rows, rule by rule, before it outputs any. `otherwise`, `rule` and `order_by` need that.
//!
//! 1. Both inputs are `held`, and their rows numbered.
//! 2. Each `rule` is an ordinary join of the rows that are still free, which gives only pairs of numbers.
//! 3. Those `matches` are put in the order of the left rows. A last join, by the right row's number, adds the columns.

mod held;
mod matches;
mod rule;

use std::sync::Arc;

use self::held::Held;
use self::matches::Matches;
use self::rule::{RuleDraft, RulePass};
use super::observed::Observed;
use super::operator::JoinOperator;
use super::wiring::Draft;
use crate::engine::context::Context;
use crate::engine::estimate::Estimate;
use crate::engine::layout::{Layout, Slot};
use crate::engine::pipeline::{Consumer, Flow, Producer};
use crate::engine::spill::Spill;
use crate::model::Result;
use crate::model::join::{Equality, Join, Key, KeyPart, Selection};
use crate::model::side::{Side, Sides};
use crate::model::spec::Strategy;
use crate::model::term::Term;
use crate::stop::Stop;

/// The memory is divided in so many shares: one for what is held, one for the join that runs, and one for the sorts
/// before and after that.
const SHARES: usize = 3;

/// Such a join, whose inputs are still to be planned.
pub struct PassesDraft {
    join: Arc<Join>,
    rules: Vec<RuleDraft>,
    output: Layout,
    numbers: Sides<Slot>,
    stop: Stop,
}

pub struct PassesOperator {
    join: Arc<Join>,
    /// The positions in each input of the vectors that the rules read, and of those that are output.
    compared: Sides<Vec<usize>>,
    carried: Sides<Vec<usize>>,
    rules: Vec<RulePass>,
    assembly: JoinOperator,
    input_bytes: usize,
}

impl PassesDraft {
    /// `output` has only slots that are not computed. `numbers` are new ordinals.
    pub fn new(join: &Arc<Join>, output: Layout, numbers: Sides<Slot>, stop: &Stop) -> Result<Self> {
        let rules = join
            .rules()
            .into_iter()
            .map(|rule| RuleDraft::new(join, rule, &numbers, stop));
        Ok(Self {
            join: join.clone(),
            rules: rules.collect::<Result<_>>()?,
            output,
            numbers,
            stop: stop.clone(),
        })
    }

    fn compared(&self, side: Side) -> Layout {
        self.rules.iter().flat_map(|rule| rule.reads(side)).collect()
    }

    fn carried(&self, side: Side) -> Layout {
        let rule_number = Slot::Value(self.join.rule_number());
        let is_own = |slot: &&Slot| **slot != rule_number && slot.reads(&|input| self.join.side_of(input) == side);
        self.output.slots().filter(is_own).cloned().collect()
    }

    /// What it needs of one side.
    pub fn input_layout(&self, side: Side) -> Layout {
        self.carried(side).with(self.compared(side).slots().cloned())
    }

    /// `estimate` tells what is expected of one side's rows, if they have some layout.
    pub fn wire(self, estimate: &dyn Fn(Side, &Layout) -> Estimate) -> Result<PassesOperator> {
        let inputs = Sides::from_fn(|side| self.input_layout(side));
        let compared = Sides::from_fn(|side| self.compared(side));
        let carried = Sides::from_fn(|side| self.carried(side));
        let by_number = Join {
            key: Key {
                parts: vec![KeyPart {
                    terms: Sides::from_fn(|side| Term::row_number(self.join.inputs[side][0])),
                    equality: Equality::Integer,
                }],
                ..Key::default()
            },
            condition: None,
            selection: Selection::Every,
            strategy: Strategy::Auto,
            kind: self.join.kind,
            ..self.join.rules().swap_remove(0)
        };
        let right_number = &self.numbers.right;
        let assembled = Sides {
            left: carried
                .left
                .with([right_number.clone(), Slot::Value(self.join.rule_number())]),
            right: carried.right.with([right_number.clone()]),
        };
        let assembly = Draft::new(&Arc::new(by_number), self.output, &self.stop)?.keyed_by(right_number);
        let estimates = Sides::from_fn(|side| estimate(side, &assembled[side]));
        Ok(PassesOperator {
            compared: Sides::from_fn(|side| inputs[side].positions(compared[side].slots())),
            carried: Sides::from_fn(|side| inputs[side].positions(carried[side].slots())),
            rules: self
                .rules
                .into_iter()
                .map(|rule| rule.wire(&compared, estimate))
                .collect(),
            assembly: JoinOperator::new(assembly.wire(assembled), estimates, true),
            input_bytes: Side::BOTH
                .iter()
                .map(|side| estimate(*side, &inputs[*side]).bytes())
                .sum(),
            join: self.join,
        })
    }
}

impl PassesOperator {
    pub fn join(&self) -> &Arc<Join> {
        &self.join
    }

    /// The join that each rule runs.
    pub fn rule_joins(&self) -> impl Iterator<Item = &JoinOperator> {
        self.rules.iter().map(RulePass::join)
    }

    /// What each of its joins has of `memory`.
    pub fn share_of(memory: usize) -> usize {
        memory / SHARES
    }

    pub fn wanted_memory(&self) -> usize {
        let joins = self.rule_joins().chain([&self.assembly]);
        SHARES
            * joins
                .map(JoinOperator::wanted_memory)
                .fold(self.input_bytes, usize::max)
    }

    pub fn run(&self, cx: Context, inputs: Sides<Producer>, observed: &Observed, consumer: Consumer) -> Flow {
        let cx = Context {
            memory: Self::share_of(cx.memory),
            ..cx
        };
        let spill = Spill::new(cx, cx.memory);
        let held =
            Sides::try_from_fn(|side| Held::new(cx, &spill, inputs[side], &self.compared[side], &self.carried[side]))?;
        let rows = Sides::from_fn(|side| held[side].rows());
        let mut matches = Matches::new(cx, &spill, rows);
        for (position, rule) in self.rules.iter().enumerate() {
            // The job's answer names the strategy of the join's own rule.
            let of_later_rule = Observed::default();
            matches.start_rule()?;
            rule.run(
                cx,
                &held,
                &mut matches,
                if position == 0 { observed } else { &of_later_rule },
            )?;
            observed.add(&of_later_rule);
        }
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
