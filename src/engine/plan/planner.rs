//! Makes a physical plan of a logical one. It goes from the top down, asking each relation for the slots that are
//! needed above it, so a scan reads only what is used.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::DataType;
use indexmap::IndexMap;

use super::node::{Node, Operator};
use super::tasks::TaskSize;
use crate::engine::evaluate::compiled::CompiledExpr;
use crate::engine::exec::estimate::Estimate;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::operators::{Filter, Project};
use crate::model::Result;
use crate::model::expr::Expr;
use crate::model::plan::{Input, JoinedRelations, Relation};
use crate::model::side::Side;
use crate::model::spec::Multiple;
use crate::runtime::stop::Stop;

/// What a row's part of a vector of text or cells takes, beside the bytes themselves.
const TEXT_OVERHEAD: f64 = 12.0;
/// What a key or a computed text is taken to add to a row.
const COMPUTED_BYTES: f64 = 32.0;

/// By the id of a node: the relation whose rows it is the first to give.
pub type Sources = BTreeMap<usize, Relation>;

pub struct Planner<'a> {
    pub(super) inputs: &'a [Input],
    pub(super) stop: &'a Stop,
    /// By input: the size of all text in one of its rows. A derived one is added when it is planned.
    pub(super) text_bytes: BTreeMap<usize, f64>,
    /// Whether the tree that is being planned will get runtime filters.
    pub(super) makes_runtime_filters: bool,
    /// By id: how often that tree reads each of its shared relations.
    pub(super) shared_uses: HashMap<usize, usize>,
    /// Those that it keeps, each after those that it is made of.
    pub(super) shares: IndexMap<usize, PlannedShare>,
    next_id: usize,
    sources: Sources,
    /// Where it plans for a cluster.
    pub(super) task_size: Option<TaskSize>,
}

/// A shared relation, with all that its uses have asked of it so far.
pub(super) struct PlannedShare {
    pub rows: Node,
    pub keeps_order: bool,
}

/// What is asked of a relation, beside its slots.
#[derive(Clone, Copy)]
pub(super) struct RequiredProperties {
    pub keeps_order: bool,
    /// Where its rows may be divided among the tasks of a cluster.
    pub task_size: Option<TaskSize>,
}

impl RequiredProperties {
    /// With the order kept also where `is_needed`.
    pub fn in_order_if(self, is_needed: bool) -> Self {
        Self {
            keeps_order: self.keeps_order || is_needed,
            ..self
        }
    }
}

/// The same join, with only its first right row where it asks no more than whether there is any, as `EXISTS` may.
fn trimmed(joined: &JoinedRelations) -> JoinedRelations {
    let mut joined = joined.clone();
    let join = &joined.join;
    let matches_any = join.key().parts.is_empty() && join.is_decided_by_keys();
    let takes_first = join.multiple() == Multiple::First || join.kind.only_filters() && !join.is_pairing();
    if matches_any && takes_first && !join.outputs_alone(Side::Right, false) {
        let rows = joined.sides.right.clone();
        joined.sides.right = Arc::new(Relation::Limit { rows, count: 1 });
    }
    joined
}

impl<'a> Planner<'a> {
    pub fn new(inputs: &'a [Input], stop: &'a Stop) -> Self {
        let row_bytes = |input: &Input| input.table.unpacked_bytes() as f64 / input.table.rows().max(1) as f64;
        Self {
            inputs,
            text_bytes: inputs.iter().map(row_bytes).enumerate().collect(),
            stop,
            makes_runtime_filters: false,
            shared_uses: HashMap::new(),
            shares: IndexMap::new(),
            next_id: 0,
            sources: Sources::new(),
            task_size: None,
        }
    }

    #[cfg(feature = "cluster")]
    pub fn for_cluster(self, task_size: TaskSize) -> Self {
        Self {
            task_size: Some(task_size),
            ..self
        }
    }

    pub(super) fn required(&self, keeps_order: bool) -> RequiredProperties {
        RequiredProperties {
            keeps_order,
            task_size: self.task_size,
        }
    }

    /// A tree that runs in this process, and gives a relation's rows with exactly this layout.
    pub fn embedded(&mut self, relation: &Relation, layout: &Layout, keeps_order: bool) -> Result<Node> {
        let required = RequiredProperties {
            keeps_order,
            task_size: None,
        };
        self.sharing(&[relation], |this| this.relation(relation, layout, required))
    }

    /// The same, where all that can runs on the cluster if it plans for one.
    pub fn tree(&mut self, relation: &Relation, layout: &Layout, keeps_order: bool) -> Result<Node> {
        let required = self.required(keeps_order);
        self.sharing(&[relation], |this| this.in_one_process(relation, layout, required))
    }

    /// Those of the nodes that it has planned so far.
    pub fn take_sources(&mut self) -> Sources {
        std::mem::take(&mut self.sources)
    }

    pub(super) fn relation(
        &mut self,
        relation: &Relation,
        layout: &Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let node = self.node_for(relation, layout, required)?;
        self.note_source(&node, relation);
        Ok(node)
    }

    pub(super) fn note_source(&mut self, node: &Node, relation: &Relation) {
        let mut first = node;
        while matches!(first.operator, Operator::Project(_)) {
            first = &first.inputs[0];
        }
        self.sources.entry(first.id).or_insert_with(|| relation.clone());
    }

    fn node_for(&mut self, relation: &Relation, layout: &Layout, required: RequiredProperties) -> Result<Node> {
        if let Some(node) = self.precomputing(relation, layout, required)? {
            return Ok(node);
        }
        if let Some(node) = self.distinct_on(relation, None, layout, required)? {
            return Ok(node);
        }
        match relation {
            Relation::Scan(input) => self.computing(layout, |this, stored| Ok(this.scan(*input, stored, required))),
            Relation::SingleRow => self.computing(layout, |this, stored| Ok(this.single_row(stored))),
            Relation::Union(parts) => {
                self.computing(layout, |this, stored| this.union(relation, parts, stored, required))
            }
            Relation::Shared { id, rows } => self.shared(*id, rows, layout, required),
            Relation::Filter { rows, predicate } => {
                self.computing(layout, |this, stored| this.filter(rows, predicate, stored, required))
            }
            Relation::Join(joined) => {
                self.computing(layout, |this, stored| this.join(&trimmed(joined), stored, required))
            }
            Relation::Derived(derived) => {
                self.computing(layout, |this, stored| this.derived(derived, stored, required))
            }
            Relation::Unnest(unnest) => {
                let is_carried = |slot: &Slot| !slot.reads(&|input| input == unnest.input);
                self.computing_from(layout, &is_carried, |this, given| this.unnest(unnest, given, required))
            }
            Relation::Window(window) => self.computing(layout, |this, stored| this.window(window, stored, required)),
            Relation::Group { rows, keys } => {
                self.computing(layout, |this, stored| this.group(rows, keys, false, stored, required))
            }
            Relation::Distinct {
                rows,
                keys,
                picks_by_order,
            } => self.distinct(rows, keys, *picks_by_order, layout, required),
            Relation::AtMost { rows, count, pointer } => {
                let input = self.in_one_process(rows, layout, required)?;
                let operator = Operator::AtMost {
                    count: *count,
                    pointer: pointer.clone(),
                };
                Ok(self.above(input, operator, layout.clone()))
            }
            Relation::Sort { rows, order } => self.sort(rows, order, None, layout, required),
            Relation::Limit { rows, count } => self.limit(rows, *count, layout, required),
            Relation::Offset { rows, count } => self.offset(rows, *count, layout, required),
            Relation::RestoreOrder { rows, .. } if !required.keeps_order => self.relation(rows, layout, required),
            Relation::RestoreOrder { rows, inputs } => self.computing(layout, |this, stored| {
                this.restore_order(rows, inputs, stored, required)
            }),
            Relation::Numbered { rows, input } => self.computing(layout, |this, stored| {
                this.with_row_numbers(rows, *input, stored, required)
            }),
        }
    }

    pub(super) fn in_one_process(
        &mut self,
        relation: &Relation,
        layout: &Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let node = self.relation(relation, layout, required)?;
        Ok(self.gathered(node))
    }

    pub(super) fn new_id(&mut self) -> usize {
        self.next_id += 1;
        self.next_id
    }

    /// A node without inputs, of which one process makes all rows.
    pub(super) fn leaf(&mut self, operator: Operator, layout: Layout, estimate: Estimate) -> Node {
        Node {
            id: self.new_id(),
            operator,
            inputs: Vec::new(),
            subplans: Vec::new(),
            layout,
            estimate,
            tasks: None,
        }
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
            subplans: Vec::new(),
        }
    }

    /// Plans the slots that are not computed by `stored`, and computes the others above that.
    pub(super) fn computing(
        &mut self,
        layout: &Layout,
        stored: impl FnOnce(&mut Self, Layout) -> Result<Node>,
    ) -> Result<Node> {
        self.computing_from(layout, &|_| false, stored)
    }

    /// The same, where `stored` also plans each computed slot for which `is_given` holds.
    fn computing_from(
        &mut self,
        layout: &Layout,
        is_given: &dyn Fn(&Slot) -> bool,
        stored: impl FnOnce(&mut Self, Layout) -> Result<Node>,
    ) -> Result<Node> {
        let mut given = |part: &Slot| Ok(is_given(part).then(|| CompiledExpr::Given(part.clone())));
        let compiled_exprs = layout
            .slots()
            .map(|slot| CompiledExpr::substituting(slot, self.stop, &mut given))
            .collect::<Result<Vec<_>>>()?;
        let input = stored(self, compiled_exprs.iter().flat_map(CompiledExpr::leaves).collect())?;
        if input.layout == *layout {
            return Ok(input);
        }
        let evaluators = compiled_exprs
            .iter()
            .map(|compiled| compiled.over(&input.layout))
            .collect();
        Ok(self.above(
            input,
            Operator::Project(Project::new(layout, evaluators)),
            layout.clone(),
        ))
    }

    /// The catalog knows only the size of whole rows, so any text of an input counts as all of its row.
    pub(super) fn row_bytes(&self, layout: &Layout) -> f64 {
        let is_fixed = |slot: &Slot| slot.data_type().as_ref().and_then(DataType::primitive_width);
        let own_bytes = |slot: &Slot| match (slot, is_fixed(slot)) {
            (_, Some(width)) => width as f64,
            (Slot::Hidden(_), None) => TEXT_OVERHEAD + COMPUTED_BYTES,
            (_, None) => TEXT_OVERHEAD,
        };
        let is_read = |input: usize| {
            let reads_it = |slot: &Slot| is_fixed(slot).is_none() && slot.reads(&|read| read == input);
            layout.slots().any(reads_it)
        };
        let texts = self.text_bytes.iter().filter(|(input, _)| is_read(**input));
        layout.slots().map(own_bytes).sum::<f64>() + texts.map(|(_, bytes)| bytes).sum::<f64>()
    }

    fn filter(
        &mut self,
        rows: &Relation,
        predicate: &Expr,
        layout: Layout,
        required: RequiredProperties,
    ) -> Result<Node> {
        let compiled = CompiledExpr::of(&Slot::value(predicate), self.stop)?;
        let input = self.relation(rows, &layout.with(compiled.leaves()), required)?;
        let kept = input.layout.positions(layout.slots());
        let filter = Filter::new(predicate.clone(), compiled.over(&input.layout), kept);
        let node = self.above(input, Operator::Filter(filter), layout);
        Ok(Node {
            estimate: node.estimate.thinned(),
            ..node
        })
    }
}
