//! Reads a physical plan as stages. A stage is all that runs below one exchange and above the next ones.

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::engine::plan::{Exchange, Node, Operator, Routing};
use crate::model::job::JoinRun;
use crate::model::spec::Strategy;

/// What Ballista is told of one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stage {
    /// The id of the exchange into which its tasks send.
    pub exchange: usize,
    /// For the log.
    pub name: String,
    pub tasks: usize,
    pub receivers: usize,
    /// The stages that send to it, in the order of [`exchanges_below`]. One that scans has none.
    #[serde(skip)]
    pub senders: Vec<Stage>,
}

pub fn as_exchange(node: &Node) -> Option<&Exchange> {
    match node.operator() {
        Operator::Exchange(exchange) => Some(exchange),
        _ => None,
    }
}

/// The exchanges from which the process that runs `root` receives.
pub fn exchanges_below(root: &Node) -> Vec<&Node> {
    root.local_nodes()
        .into_iter()
        .filter(|node| as_exchange(node).is_some())
        .collect()
}

impl Stage {
    pub fn below(exchange: &Node) -> Self {
        let root = &exchange.inputs()[0];
        let senders = exchanges_below(root);
        let name = match senders
            .first()
            .and_then(|sender| as_exchange(sender))
            .map(|sender| sender.routing)
        {
            None => "scan",
            Some(Routing::ByKey(_)) => "join",
            Some(_) => "merge",
        };
        Self {
            exchange: exchange.id(),
            name: format!("{name} {}", exchange.id()),
            tasks: root.tasks(),
            receivers: as_exchange(exchange).map_or(1, |exchange| exchange.receivers),
            senders: senders.into_iter().map(Self::below).collect(),
        }
    }

    /// With all stages before it.
    pub fn stage_count(&self) -> usize {
        1 + self.senders.iter().map(Self::stage_count).sum::<usize>()
    }
}

pub fn task_count(tree: &Node) -> usize {
    tree.all_nodes()
        .into_iter()
        .filter(|node| as_exchange(node).is_some())
        .map(|node| node.inputs()[0].tasks())
        .sum()
}

/// Whether one task would get all rows of a join.
pub fn has_undivided_join(tree: &Node) -> bool {
    let is_undivided = |exchange: &Exchange| matches!(exchange.routing, Routing::ByKey(_)) && exchange.receivers == 1;
    tree.all_nodes().into_iter().filter_map(as_exchange).any(is_undivided)
}

/// Whether the tasks stop at a limit, which one process then reaches sooner.
pub fn stops_early(tree: &Node) -> bool {
    exchanges_below(tree)
        .iter()
        .any(|exchange| matches!(exchange.inputs()[0].operator(), Operator::Limit(_)))
}

/// Whether every row that passes this exchange is a row of the result.
pub fn carries_result(tree: &Node, exchange: usize) -> bool {
    match tree.operator() {
        _ if tree.id() == exchange => true,
        Operator::Project(_) | Operator::Sort(_) | Operator::Exchange(_) => carries_result(&tree.inputs()[0], exchange),
        _ => false,
    }
}

/// How each join is spread over the cluster.
pub fn describe_joins(tree: &Node) -> Vec<JoinRun> {
    let describe = |node: &Node| {
        let join = node.operator().join().filter(|join| join.is_listed())?;
        let right = &node.inputs()[1];
        let (strategy, how) = match as_exchange(right) {
            _ if !node.is_spread() => (Strategy::Broadcast, "the service joined it".into()),
            Some(exchange) => (
                Strategy::Partitioned,
                format!("both sides were shuffled to {} tasks", exchange.receivers),
            ),
            None => (Strategy::Broadcast, "every task read it".into()),
        };
        let reason = format!(
            "{} is {}; {how}",
            join.names.right,
            ByteSize(right.estimate().stored_bytes)
        );
        Some(JoinRun {
            strategy: if join.strategy == Strategy::Auto {
                strategy
            } else {
                join.strategy
            },
            reason,
        })
    };
    tree.all_nodes().into_iter().filter_map(describe).collect()
}
