//! Plans a join that matches all rows, rule by rule, before it outputs any.
//!
//! ```text
//! MultiRule
//!   inputs:    Materialize(left side), Materialize(right side)
//!   subplans:  a RulePass or a FuzzyPass for each rule, in order
//!                subplan:  Project?(Join(Sort?(WorkTable), Sort?(WorkTable)))
//!              Join(WorkTable of the matches, WorkTable of the right rows)
//! ```

use super::node::{Node, Operator};
use super::planner::{Planner, RequiredProperties};
use super::rules::{Numbers, RulePlan, number_key, part_of};
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::join::{IndexCaching, JoinPlan, Materialize, MultiRuleJoin};
use crate::model::Result;
use crate::model::join::{Join, Matching, Predicate};
use crate::model::plan::{JoinedRelations, Relation};
use crate::model::side::{Side, Sides};
use crate::model::spec::{Multiple, Strategy};

/// The slots of `output` that come from one side. The join makes those of its rule and its score itself.
fn carried_slots(join: &Join, output: &Layout, side: Side) -> Layout {
    let own = [join.rule_number(), join.score()].map(Slot::Value);
    let is_carried = |slot: &&Slot| !own.contains(slot) && slot.reads(&|input| join.side_of(input) == side);
    output.slots().filter(is_carried).cloned().collect()
}

impl Planner<'_> {
    /// `layout` has only slots that are not computed.
    pub(super) fn multi_rule_join(
        &mut self,
        joined: &JoinedRelations,
        layout: Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let JoinedRelations { sides, join } = joined;
        let numbers = Numbers {
            rows: Sides::from_fn(|_| Slot::Ordinal(self.new_id())),
            fuzzy_key: Slot::Ordinal(self.new_id()),
        };
        let mut rules = Vec::new();
        for (position, (predicate, fuzzy)) in join.rules().into_iter().enumerate() {
            rules.push(RulePlan::new(join, position, predicate, fuzzy, &numbers, self.stop)?);
        }
        let compared = Sides::from_fn(|side| RulePlan::compared(&rules, side));
        let carried = Sides::from_fn(|side| carried_slots(join, &layout, side));
        let mut inputs =
            Sides::try_from_fn(|side| self.materialized(&sides[side], &compared[side], &carried[side], required))?;
        let caching =
            IndexCaching::of(joined, self.inputs, &inputs.right.layout, true).filter(|caching| caching.is_lookup);

        // A lookup reads its right side while a pass has the memory. A broadcast that is asked for may have to fail.
        let may_lose_rows =
            caching.is_none() && join.strategy != Strategy::Broadcast && !join.outputs_alone(Side::Right, false);
        if let ([rule], Operator::Materialize(right), true) = (&rules[..], &mut inputs.right.operator, may_lose_rows) {
            right.choice = rule.row_choice(join, &inputs.right.layout);
        }

        // Under `pair`, the right rows that are free differ from call to call.
        let rule_caching = caching.as_ref().filter(|_| !join.is_pairing());
        let estimates = Sides::from_fn(|side| inputs[side].estimate);
        let mut subplans = Vec::new();
        for rule in rules {
            subplans.push(self.pass(rule, &compared, estimates, rule_caching)?);
        }
        subplans.push(self.last_join(join, &layout, &numbers.rows.right, &inputs, caching.as_ref())?);

        let operator = Operator::MultiRule(Box::new(MultiRuleJoin {
            join: join.clone(),
            keeps_scores: layout.find(&Slot::Value(join.score())).is_some(),
            caching,
        }));
        let node = self.above_both(join, inputs, operator, layout);
        Ok(Node { subplans, ..node }.sized_for_lookup())
    }

    fn materialized(
        &mut self,
        rows: &Relation,
        compared: &Layout,
        carried: &Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let layout = carried.with(compared.slots().cloned());
        let input = self.in_one_process(rows, &layout, required.in_order_if(true))?;
        let materialize = Materialize {
            compared: layout.positions(compared.slots()),
            carried: layout.positions(carried.slots()),
            choice: None,
        };
        Ok(self.above(input, Operator::Materialize(materialize), layout))
    }

    /// Adds the right side's columns to the matches, which come with the left side's.
    fn last_join(
        &mut self,
        join: &Join,
        output: &Layout,
        right_number: &Slot,
        inputs: &Sides<Node>,
        caching: Option<&IndexCaching>,
    ) -> Result<Node> {
        let matching = Matching::Single {
            predicate: Predicate {
                key: number_key(join),
                condition: None,
            },
            multiple: Multiple::All,
        };
        let by_number = part_of(join, join.kind, matching, Strategy::Auto);
        let join_plan = JoinPlan::new(&by_number, output.clone(), self.stop)?.keyed_by(right_number);
        let Sides { left, right } = Sides::from_fn(|side| carried_slots(join, output, side));
        let caching = caching.map(|caching| caching.part("columns", inputs.right.layout.positions(right.slots())));
        let score = Slot::Value(join.score());
        let score = output.find(&score).is_some().then_some(score);
        let matches = left
            .with([right_number.clone(), Slot::Value(join.rule_number())])
            .with(score);
        let tables = Sides {
            left: self.work_table(Side::Left, matches, inputs.left.estimate),
            right: self.work_table(Side::Right, right.with([right_number.clone()]), inputs.right.estimate),
        };
        Ok(self.join_node(join_plan, tables, true, caching))
    }
}
