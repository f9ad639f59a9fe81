//! One node of a physical plan.

use super::exchange::{Exchange, Routing};
use crate::engine::exec::estimate::Estimate;
use crate::engine::exec::layout::Layout;
use crate::engine::join::{IndexCaching, JoinOperator, MultiRuleJoin};
use crate::engine::operators::{Distinct, Filter, Group, Project, Relabel, Scan, Sort, Summarize, Unnest};
use crate::model::join::Join;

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
    pub(super) layout: Layout,
    /// On the cluster, it is of one task's rows.
    pub(super) estimate: Estimate,
    /// On the cluster, the count of tasks among which its rows are divided. None where one process makes them all.
    pub(super) tasks: Option<usize>,
}

pub enum Operator {
    /// With the position of its input in the plan.
    Scan(Scan, usize),
    Filter(Filter),
    Project(Project),
    Join(Box<JoinOperator>),
    MultiRule(Box<MultiRuleJoin>),
    Relabel(Relabel),
    Unnest(Unnest),
    Group(Group),
    Distinct(Distinct),
    Sort(Sort),
    Limit(u64),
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
            Self::MultiRule(operator) => operator.caching(),
            _ => None,
        }
    }

    pub fn join(&self) -> Option<&Join> {
        match self {
            Self::Join(operator) => Some(operator.join()),
            Self::MultiRule(operator) => Some(operator.join()),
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

    /// It and the nodes below it that run in the same process, each after its inputs.
    pub fn local_nodes(&self) -> Vec<&Self> {
        let is_exchange = matches!(self.operator, Operator::Exchange(_));
        let inputs = if is_exchange { &[][..] } else { &self.inputs };
        inputs.iter().flat_map(Self::local_nodes).chain([self]).collect()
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
        let own = match &self.operator {
            Operator::MultiRule(multi_rule) => multi_rule.search_progress(),
            _ => 0,
        };
        own + self.inputs.iter().map(Self::search_progress).sum::<u64>()
    }

    /// The memory with which it would not spill. It is 0 for an operator that holds no rows.
    pub fn wanted_memory(&self) -> usize {
        match &self.operator {
            Operator::Join(join) => join.wanted_memory(),
            Operator::MultiRule(multi_rule) => multi_rule.wanted_memory(),
            Operator::Group(_) | Operator::Distinct(_) | Operator::Sort(_) => {
                LEAST_WANTED_BYTES + SORTED_COPIES * self.inputs[0].estimate.bytes_with(SORTED_ROW_OVERHEAD)
            }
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
