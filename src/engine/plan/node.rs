//! One node of a physical plan.

use super::exchange::{Exchange, Routing};
use crate::engine::exec::estimate::Estimate;
use crate::engine::exec::layout::Layout;
use crate::engine::join::{FuzzyPass, IndexCaching, JoinOperator, Materialize, MultiRuleJoin, RulePass};
use crate::engine::operators::window::Window;
use crate::engine::operators::{
    Distinct, DistinctOn, Filter, Group, Project, Relabel, Scan, Sort, Summarize, Union, Unnest,
};
use crate::model::join::Join;
use crate::model::side::{Side, Sides};

/// On the cluster, an ordinal is the number of a task, and in so many low bits the position of a row in that task.
pub const TASK_SHIFT: u32 = 40;

/// A sort keeps its runs in a third of its memory, and a row there takes up to twice its size.
const SORTED_COPIES: usize = 6;
/// A sort or a `distinct` of next to nothing still needs room for its chunks.
const LEAST_WANTED_BYTES: usize = 2 << 20;
/// The key, the ordinal and the position that a row has while it is sorted or partitioned.
const SORTED_ROW_OVERHEAD: usize = 48;

pub struct Node {
    /// It is unique within its plan, and the same in every process that makes that plan.
    pub(super) id: usize,
    pub(super) operator: Operator,
    pub(super) inputs: Vec<Node>,
    /// Trees that it runs one at a time, within its own memory, on rows that it supplies. To the budget, to a job's
    /// steps and to the cluster they are a part of this node.
    pub(super) subplans: Vec<Node>,
    pub(super) layout: Layout,
    /// On the cluster, it is of one task's rows.
    pub(super) estimate: Estimate,
    /// On the cluster, the count of tasks among which its rows are divided. None where one process makes them all.
    pub(super) tasks: Option<usize>,
}

pub enum Operator {
    /// With the position of its input in the plan.
    Scan(Scan, usize),
    SingleRow,
    Union(Union),
    /// Hands on the rows of its second input, and meanwhile keeps those of its first under this id.
    With(usize),
    /// The first input of a `With`. It changes nothing, and is the step of the rows that are kept.
    Shared,
    /// Reads these vectors of the rows that a `With` above it keeps.
    SharedScan {
        id: usize,
        positions: Vec<usize>,
    },
    Filter(Filter),
    Project(Project),
    Join(Box<JoinOperator>),
    /// Its inputs are a `Materialize` for each side. Its subplans are a pass for each rule, and then the last join.
    MultiRule(Box<MultiRuleJoin>),
    /// A sink: it puts rows aside for the `MultiRule` above it, and hands on none.
    Materialize(Materialize),
    /// A sink: it adds the pairs that its subplan gives to the matches of its `MultiRule`.
    RulePass(RulePass),
    /// The same, with a search before each run of its subplan.
    FuzzyPass(Box<FuzzyPass>),
    /// The leaf of a subplan.
    WorkTable(Side),
    Relabel(Relabel),
    Unnest(Unnest),
    Group(Group),
    Distinct(Distinct),
    DistinctOn(DistinctOn),
    Sort(Sort),
    Window(Window),
    Limit(u64),
    Offset(u64),
    AtMost {
        count: u64,
        pointer: String,
    },
    /// Adds the position of each row, from 1.
    RowNumbers,
    /// Adds ordinals, in which the tasks are numbered from `first_task` on.
    Number {
        first_task: usize,
    },
    Summarize(Summarize),
    /// A second input, where it has one, gives a sample of the keys. Only the service runs that.
    Exchange(Exchange),
}

impl Operator {
    pub fn caching(&self) -> Option<&IndexCaching> {
        match self {
            Self::Join(operator) => operator.caching(),
            Self::MultiRule(operator) => operator.caching.as_ref(),
            _ => None,
        }
    }

    /// Whether its inputs have ended, and hold no memory, by the time that it hands on its first row.
    pub fn is_blocking(&self) -> bool {
        matches!(
            self,
            Self::MultiRule(_)
                | Self::Group(_)
                | Self::Distinct(_)
                | Self::DistinctOn(_)
                | Self::Sort(_)
                | Self::Window(_)
        )
    }

    pub fn join(&self) -> Option<&Join> {
        match self {
            Self::Join(operator) => Some(operator.join()),
            Self::MultiRule(operator) => Some(&operator.join),
            _ => None,
        }
    }
}

impl Node {
    pub fn id(&self) -> usize {
        self.id
    }

    pub fn estimate(&self) -> &Estimate {
        &self.estimate
    }

    /// Those of its inputs that run in the same process.
    pub(super) fn local_inputs(&self) -> &[Self] {
        match self.operator {
            Operator::Exchange(_) => &[],
            _ => &self.inputs,
        }
    }

    /// It and the nodes below it that run in the same process, each after its inputs.
    pub fn local_nodes(&self) -> Vec<&Self> {
        self.local_inputs()
            .iter()
            .flat_map(Self::local_nodes)
            .chain([self])
            .collect()
    }

    /// It and all nodes of its subplans, in the order of those.
    fn with_subplans(&self) -> Vec<&Self> {
        let nested = self.subplans.iter().flat_map(Self::local_nodes);
        [self].into_iter().chain(nested.flat_map(Self::with_subplans)).collect()
    }

    /// The ordinary join that it is, or those in its subplans, of which the first rule's comes first.
    pub(super) fn joins(&self) -> impl Iterator<Item = &JoinOperator> {
        self.with_subplans()
            .into_iter()
            .filter_map(|node| match &node.operator {
                Operator::Join(join) => Some(&**join),
                _ => None,
            })
    }

    fn fuzzy_passes(&self) -> impl Iterator<Item = &FuzzyPass> {
        self.subplans.iter().filter_map(|node| match &node.operator {
            Operator::FuzzyPass(pass) => Some(&**pass),
            _ => None,
        })
    }

    /// For a node with two inputs.
    pub(super) fn sides(&self) -> Sides<&Self> {
        Sides {
            left: &self.inputs[0],
            right: &self.inputs[1],
        }
    }

    /// Whether it or a node below it may use a cached index.
    pub fn may_cache(&self) -> bool {
        self.operator.caching().is_some() || self.inputs.iter().any(Self::may_cache)
    }

    /// What a run of it adds to a job's progress.
    pub fn progress(&self) -> u64 {
        self.estimate().stored_bytes + self.search_progress()
    }

    /// What the fuzzy searches in it and below it add to a job's progress, beside the bytes that are read.
    pub fn search_progress(&self) -> u64 {
        let own: u64 = self.fuzzy_passes().map(FuzzyPass::progress).sum();
        own + self.inputs.iter().map(Self::search_progress).sum::<u64>()
    }

    /// The memory with which it would not spill. It is 0 for an operator that holds no rows.
    pub fn wanted_memory(&self) -> usize {
        match &self.operator {
            Operator::Scan(scan, _) => scan.wanted_memory(),
            Operator::Join(join) => join.wanted_memory(),
            Operator::MultiRule(multi_rule) => {
                let input_bytes = Sides::from_fn(|side| self.sides()[side].estimate.bytes());
                let of_joins = self.joins().map(JoinOperator::wanted_memory);
                let of_searches = self.fuzzy_passes().map(FuzzyPass::wanted_memory);
                multi_rule.wanted_memory(input_bytes, of_joins.chain(of_searches))
            }
            Operator::Group(_) | Operator::Distinct(_) | Operator::DistinctOn(_) | Operator::Sort(_) => {
                LEAST_WANTED_BYTES + SORTED_COPIES * self.inputs[0].estimate.bytes_with(SORTED_ROW_OVERHEAD)
            }
            // Half of it is for a sort.
            Operator::Window(_) => {
                LEAST_WANTED_BYTES + 2 * SORTED_COPIES * self.inputs[0].estimate.bytes_with(SORTED_ROW_OVERHEAD)
            }
            Operator::With(_) => LEAST_WANTED_BYTES + self.inputs[0].estimate.bytes(),
            Operator::Summarize(summarize) => summarize.wanted_memory(),
            Operator::Exchange(Exchange {
                routing: Routing::ByOrdinal { .. },
                ..
            }) => LEAST_WANTED_BYTES + self.estimate.bytes(),
            _ => 0,
        }
    }
}

#[cfg(feature = "cluster")]
impl Node {
    pub fn operator(&self) -> &Operator {
        &self.operator
    }

    pub fn inputs(&self) -> &[Self] {
        &self.inputs
    }

    pub fn is_distributed(&self) -> bool {
        self.tasks.is_some()
    }

    pub fn tasks(&self) -> usize {
        self.tasks.unwrap_or(1)
    }

    pub fn as_exchange(&self) -> Option<&Exchange> {
        match &self.operator {
            Operator::Exchange(exchange) => Some(exchange),
            _ => None,
        }
    }

    /// It and all nodes below it, each after its inputs.
    pub fn all_nodes(&self) -> Vec<&Self> {
        self.inputs.iter().flat_map(Self::all_nodes).chain([self]).collect()
    }
}
