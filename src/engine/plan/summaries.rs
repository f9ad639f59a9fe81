//! Plans the trees that count rows, and give none of them.

use arrow::datatypes::DataType;

use super::exchange::{HotKeys, Purpose, Routing};
use super::node::{Node, Operator};
use super::planner::Planner;
use crate::engine::exec::estimate::Estimate;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::operators::Summarize;
use crate::model::Result;
use crate::model::plan::Relation;
use crate::model::side::Sides;

/// Two relations, of which the rows with one key must be counted together.
pub struct KeyedRows<'a> {
    pub relations: Sides<&'a Relation>,
    pub layouts: Sides<Layout>,
    /// Its position in both layouts. None where all rows count as of one key.
    pub key: Option<usize>,
    pub keeps_order: bool,
}

impl Planner<'_> {
    pub fn summarized(&mut self, rows: &Relation, layout: &Layout, keeps_order: bool, work: Summarize) -> Result<Node> {
        self.sharing(&[rows], |this| {
            let input = this.relation(rows, layout, this.required(keeps_order))?;
            Ok(this.summary_of(vec![input], work))
        })
    }

    /// `work` is told what is expected of each side, and whether its rows have ordinals as their last vector.
    pub fn summarized_by_key(
        &mut self,
        rows: KeyedRows,
        work: impl FnOnce(Sides<Estimate>, bool) -> Summarize,
    ) -> Result<Node> {
        let roots = [rows.relations.left, rows.relations.right];
        self.sharing(&roots, |this| this.summary_by_key(rows, work))
    }

    fn summary_by_key(
        &mut self,
        rows: KeyedRows,
        work: impl FnOnce(Sides<Estimate>, bool) -> Summarize,
    ) -> Result<Node> {
        let required = self.required(rows.keeps_order);
        let inputs = Sides::try_from_fn(|side| self.relation(rows.relations[side], &rows.layouts[side], required))?;
        let is_distributed = inputs.left.tasks.is_some() && inputs.right.tasks.is_some();
        let receivers = match rows.key {
            Some(_) => required.receivers(&[&inputs.left, &inputs.right]),
            None => 1,
        };
        let [left, right] = inputs.into_array().map(|input| {
            if !is_distributed {
                return self.gathered(input);
            }
            let (numbered, _) = self.numbered(input, 0);
            let routing = Routing::ByKey(rows.key.unwrap_or(0), HotKeys::Together);
            self.exchange(numbered, routing, receivers, Purpose::Count)
        });
        let estimates = Sides {
            left: left.estimate,
            right: right.estimate,
        };
        Ok(self.summary_of(vec![left, right], work(estimates, is_distributed)))
    }

    fn summary_of(&mut self, inputs: Vec<Node>, work: Summarize) -> Node {
        // It is of the rows that go in, by which the working memory is planned.
        let others = inputs[1..].iter().map(Node::estimate);
        let estimate = others.fold(inputs[0].estimate, Estimate::followed_by);
        let json = Slot::hidden("summary", DataType::Binary, Vec::new(), |_, _| {
            unreachable!("only its node makes a summary")
        });
        let node = Node {
            id: self.new_id(),
            operator: Operator::Summarize(work),
            layout: Layout::from_iter([json]),
            estimate,
            tasks: inputs[0].tasks,
            inputs,
            subplans: Vec::new(),
        };
        self.gathered(node)
    }
}
