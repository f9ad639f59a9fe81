//! Makes a physical plan of a logical one. It goes from the top down, asking each relation for the slots that are
//! needed above it, so a scan reads only what is used.

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::node::{Node, Operator};
use super::{pushdown, tasks};
use crate::engine::estimate::{Certainty, Estimate};
use crate::engine::formula::Formula;
use crate::engine::join::{Draft, JoinOperator};
use crate::engine::keys::sort_key;
use crate::engine::layout::{Layout, Slot};
use crate::engine::operators::{Distinct, Filter, Project, Scan, Sort};
use crate::model::plan::{Input, JoinedRelations, Relation};
use crate::model::side::{Side, Sides};
use crate::model::term::{SortTerm, Term};
use crate::model::{Result, limits};
use crate::stop::Stop;

/// What a row's part of a vector of text or cells takes, beside the bytes themselves.
const TEXT_OVERHEAD: f64 = 12.0;
/// What a key or a computed text is taken to add to a row.
const COMPUTED_BYTES: f64 = 32.0;

pub struct Planner<'a> {
    inputs: &'a [Input],
    stop: &'a Stop,
    next_id: usize,
    pushdown: Pushdown,
}

/// Whether filters are also applied below joins, which then no longer see all of their inputs' rows.
#[derive(Clone, Copy, PartialEq)]
enum Pushdown {
    Off,
    Allowed,
    Used,
}

/// What is asked of a relation, beside its slots.
#[derive(Clone, Copy)]
pub(super) struct Wishes {
    pub keeps_order: bool,
    /// Its rows may be divided among the tasks of a cluster.
    pub may_spread: bool,
}

impl<'a> Planner<'a> {
    pub fn new(inputs: &'a [Input], stop: &'a Stop) -> Self {
        Self {
            inputs,
            stop,
            next_id: 0,
            pushdown: Pushdown::Off,
        }
    }

    pub fn with_pushdown(self) -> Self {
        Self {
            pushdown: Pushdown::Allowed,
            ..self
        }
    }

    pub fn has_pushed_down(&self) -> bool {
        self.pushdown == Pushdown::Used
    }

    /// A tree that runs in this process, and gives a relation's rows with exactly this layout.
    pub fn embedded(&mut self, relation: &Relation, layout: &Layout, keeps_order: bool) -> Result<Node> {
        self.relation(
            relation,
            layout,
            Wishes {
                keeps_order,
                may_spread: false,
            },
        )
    }

    /// The same, with its scans and joins on the cluster.
    #[cfg(feature = "cluster")]
    pub fn on_cluster(&mut self, relation: &Relation, layout: &Layout, keeps_order: bool) -> Result<Node> {
        self.in_one_process(
            relation,
            layout,
            Wishes {
                keeps_order,
                may_spread: true,
            },
        )
    }

    pub(super) fn relation(&mut self, relation: &Relation, layout: &Layout, wishes: Wishes) -> Result<Node> {
        match relation {
            Relation::Scan(input) => self.computing(layout, |this, stored| Ok(this.scan(*input, stored, wishes))),
            Relation::Filter { rows, predicate } => {
                self.computing(layout, |this, stored| this.filter(rows, predicate, stored, wishes))
            }
            Relation::Join(joined) => self.computing(layout, |this, stored| this.join(joined, stored, wishes)),
            Relation::Distinct { rows, keys } => self.distinct(rows, keys, layout, wishes),
            Relation::Sort { rows, order } => self.sort(rows, order, None, layout, wishes),
            Relation::Limit { rows, count } => self.limit(rows, *count, layout, wishes),
        }
    }

    fn in_one_process(&mut self, relation: &Relation, layout: &Layout, wishes: Wishes) -> Result<Node> {
        let node = self.relation(relation, layout, wishes)?;
        Ok(self.gathered(node))
    }

    pub(super) fn new_id(&mut self) -> usize {
        self.next_id += 1;
        self.next_id
    }

    /// A node with one input, of which it keeps the count of rows and the tasks.
    pub(super) fn above(&mut self, input: Node, operator: Operator, layout: Layout) -> Node {
        let estimate = Estimate {
            row_bytes: self.row_bytes(&layout),
            ..input.estimate
        };
        Node {
            id: self.new_id(),
            operator,
            layout,
            estimate,
            tasks: input.tasks,
            inputs: vec![input],
        }
    }

    /// Plans the slots that are not computed by `stored`, and computes the others above that.
    pub(super) fn computing(
        &mut self,
        layout: &Layout,
        stored: impl FnOnce(&mut Self, Layout) -> Result<Node>,
    ) -> Result<Node> {
        let formulas = layout
            .slots()
            .map(|slot| Formula::of(slot, self.stop))
            .collect::<Result<Vec<_>>>()?;
        let input = stored(self, formulas.iter().flat_map(Formula::leaves).collect())?;
        if input.layout == *layout {
            return Ok(input);
        }
        let evaluators = formulas.iter().map(|formula| formula.over(&input.layout)).collect();
        Ok(self.above(
            input,
            Operator::Project(Project::new(layout, evaluators)),
            layout.clone(),
        ))
    }

    /// The catalog knows only the size of whole rows, so any text of an input counts as all of its row.
    fn row_bytes(&self, layout: &Layout) -> f64 {
        let is_fixed = |slot: &Slot| slot.data_type().as_ref().and_then(DataType::primitive_width);
        let own_bytes = |slot: &Slot| match (slot, is_fixed(slot)) {
            (_, Some(width)) => width as f64,
            (Slot::Hidden(_), None) => TEXT_OVERHEAD + COMPUTED_BYTES,
            (_, None) => TEXT_OVERHEAD,
        };
        let text_bytes = |(position, input): (usize, &Input)| {
            let is_read = layout
                .slots()
                .any(|slot| is_fixed(slot).is_none() && slot.reads(&|read| read == position));
            if is_read {
                input.table.unpacked_bytes() as f64 / input.table.rows().max(1) as f64
            } else {
                0.0
            }
        };
        layout.slots().map(own_bytes).sum::<f64>() + self.inputs.iter().enumerate().map(text_bytes).sum::<f64>()
    }

    fn scan(&mut self, input: usize, layout: Layout, wishes: Wishes) -> Node {
        let table = Arc::clone(&self.inputs[input].table);
        let tasks = wishes.may_spread.then(|| tasks::scan_tasks(table.unpacked_bytes()));
        let estimate = Estimate {
            rows: table.rows() as f64 / tasks.unwrap_or(1) as f64,
            row_bytes: self.row_bytes(&layout),
            largest_batch: table.largest_block(),
            stored_bytes: table.unpacked_bytes(),
            certainty: Certainty::Exact,
        };
        let operator = Operator::Scan(Scan::new(table, layout.clone()));
        Node {
            id: self.new_id(),
            operator,
            inputs: Vec::new(),
            layout,
            estimate,
            tasks,
        }
    }

    fn filter(&mut self, rows: &Arc<Relation>, predicate: &Term, layout: Layout, wishes: Wishes) -> Result<Node> {
        let mut rows = rows.clone();
        if self.pushdown != Pushdown::Off
            && let Some(prefiltered) = pushdown::prefiltered(&rows, predicate, self.stop)?
        {
            rows = prefiltered;
            self.pushdown = Pushdown::Used;
        }
        let predicate = Formula::of(&Slot::value(predicate), self.stop)?;
        let input = self.relation(&rows, &layout.with(predicate.leaves()), wishes)?;
        let filter = Filter::new(predicate.over(&input.layout), input.layout.positions(layout.slots()));
        let node = self.above(input, Operator::Filter(filter), layout);
        Ok(Node {
            estimate: node.estimate.thinned(),
            ..node
        })
    }

    fn join(&mut self, joined: &JoinedRelations, layout: Layout, wishes: Wishes) -> Result<Node> {
        let JoinedRelations { sides, join } = joined;
        let draft = Draft::new(join, layout, self.stop)?;
        // `pair` goes by the order of the left rows, and every choice among right rows by theirs.
        let left_wishes = Wishes {
            keeps_order: wishes.keeps_order || join.is_pairing(),
            ..wishes
        };
        let left = self.relation(&sides.left, &draft.input_layout(Side::Left), left_wishes)?;
        let right_bytes = self.inputs[join.inputs.right.clone()]
            .iter()
            .map(|input| input.table.unpacked_bytes())
            .sum();
        let is_shuffled = left.tasks.is_some() && tasks::is_shuffled(join, right_bytes);
        let right_wishes = Wishes {
            keeps_order: true,
            may_spread: is_shuffled,
        };
        let right = self.relation(&sides.right, &draft.input_layout(Side::Right), right_wishes)?;
        if is_shuffled {
            self.shuffled_join(join, draft, Sides { left, right }, wishes.keeps_order)
        } else {
            Ok(self.join_node(draft, Sides { left, right }, wishes.keeps_order))
        }
    }

    pub(super) fn join_node(&mut self, draft: Draft, inputs: Sides<Node>, keeps_order: bool) -> Node {
        let layout = draft.output().clone();
        let estimates = Sides::from_fn(|side| inputs[side].estimate);
        let Sides { left, right } = estimates;
        let operator = JoinOperator::new(
            draft.wire(Sides::from_fn(|side| inputs[side].layout.clone())),
            estimates,
            keeps_order,
        );
        let join = operator.join();
        let is_cross = join.key.parts.is_empty() && join.is_decided_by_keys() && !join.kind.only_filters();
        let estimate = Estimate {
            // Mostly one side's keys are unique, and each row of the other has one match.
            rows: if is_cross {
                left.rows * right.rows
            } else {
                left.rows.max(right.rows)
            },
            row_bytes: self.row_bytes(&layout),
            // A row with doubled quotes may be stored at twice the size of a record.
            largest_batch: (left.largest_batch + right.largest_batch).min(2 * limits::RECORD_BYTES),
            stored_bytes: left.stored_bytes + right.stored_bytes,
            certainty: Certainty::Guess,
        };
        let tasks = inputs.left.tasks;
        Node {
            id: self.new_id(),
            operator: Operator::Join(Box::new(operator)),
            inputs: inputs.into_array().into(),
            layout,
            estimate,
            tasks,
        }
    }

    fn distinct(&mut self, rows: &Relation, keys: &[Term], layout: &Layout, wishes: Wishes) -> Result<Node> {
        let key = sort_key(&keys.iter().cloned().map(SortTerm::ascending).collect::<Vec<_>>());
        let input = self.in_one_process(rows, &layout.with([key.clone()]), wishes)?;
        // The key is a second copy of the row.
        let distinct = Distinct::new(
            input.layout.position(&key),
            wishes.keeps_order,
            2 * input.estimate.bytes(),
        );
        let node = self.above(input, Operator::Distinct(distinct), layout.clone());
        Ok(Node {
            estimate: node.estimate.thinned(),
            ..node
        })
    }

    fn sort(
        &mut self,
        rows: &Relation,
        order: &[SortTerm],
        limit: Option<u64>,
        layout: &Layout,
        wishes: Wishes,
    ) -> Result<Node> {
        let key = sort_key(order);
        let input = self.in_one_process(rows, &layout.with([key.clone()]), wishes)?;
        let sort = Sort::new(input.layout.position(&key), limit);
        Ok(self.above(input, Operator::Sort(sort), layout.clone()))
    }

    fn limit(&mut self, rows: &Relation, count: u64, layout: &Layout, wishes: Wishes) -> Result<Node> {
        let mut input = match rows {
            Relation::Sort { rows, order } => self.sort(rows, order, Some(count), layout, wishes)?,
            _ => self.relation(rows, layout, wishes)?,
        };
        if input.tasks.is_some() {
            // No task need make more rows than are wanted of all.
            let limited = self.above(input, Operator::Limit(count), layout.clone());
            input = self.gathered(limited);
        }
        let node = self.above(input, Operator::Limit(count), layout.clone());
        Ok(Node {
            estimate: Estimate {
                rows: node.estimate.rows.min(count as f64),
                ..node.estimate
            },
            ..node
        })
    }
}
