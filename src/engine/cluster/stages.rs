//! Reads a physical plan as stages. A stage is all that runs below one exchange and above the next ones.

use std::collections::HashSet;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::engine::plan::{Exchange, Node, Operator, Purpose, Routing};
use crate::engine::remote::RemoteTasks;
use crate::model::job::JoinRun;
use crate::model::names;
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
    /// The stages that send to it, in the order of [`shuffles_below`]. One that reads the storage has none.
    #[serde(skip)]
    pub senders: Vec<Stage>,
}

pub fn is_sampled(exchange: &Exchange) -> bool {
    matches!(exchange.routing, Routing::Sampled(_))
}

/// The exchanges from which the process that runs `root` receives.
pub fn exchanges_below(root: &Node) -> impl Iterator<Item = (&Node, &Exchange)> {
    let nodes = root.local_nodes().into_iter();
    nodes.filter_map(|node| Some((node, node.as_exchange()?)))
}

/// Those of them whose rows Ballista brings.
pub fn shuffles_below(root: &Node) -> impl Iterator<Item = &Node> {
    let shuffles = exchanges_below(root).filter(|(_, exchange)| !is_sampled(exchange));
    shuffles.map(|(node, _)| node)
}

impl Stage {
    pub fn below(exchange: &Node) -> Self {
        let root = &exchange.inputs()[0];
        let purpose = exchanges_below(root)
            .map(|(_, sender)| names::word(sender.purpose))
            .next();
        let shuffle = exchange.as_exchange().filter(|exchange| !is_sampled(exchange));
        Self {
            exchange: exchange.id(),
            name: format!("{} {}", purpose.unwrap_or("scan".into()), exchange.id()),
            tasks: root.tasks(),
            receivers: shuffle.map_or(1, |shuffle| shuffle.receivers),
            senders: shuffles_below(root).map(Self::below).collect(),
        }
    }

    pub fn of_remote_tasks(remote_tasks: &RemoteTasks) -> Self {
        Self {
            exchange: 0,
            name: names::word(remote_tasks.kind),
            tasks: remote_tasks.items.len(),
            receivers: 1,
            senders: Vec::new(),
        }
    }

    /// It and all stages before it.
    pub fn all(&self) -> Vec<&Self> {
        self.senders.iter().flat_map(Self::all).chain([self]).collect()
    }
}

fn exchanges(tree: &Node) -> impl Iterator<Item = &Exchange> {
    tree.all_nodes().into_iter().filter_map(Node::as_exchange)
}

/// Whether the tasks do more than hand the service what they scan.
pub fn has_shuffle(tree: &Node) -> bool {
    exchanges(tree).any(|exchange| exchange.purpose != Purpose::Deliver)
}

/// Whether one task would get all rows of a join.
pub fn has_undivided_join(tree: &Node) -> bool {
    exchanges(tree).any(|exchange| exchange.purpose == Purpose::Join && exchange.receivers == 1)
}

/// Whether the tasks stop at a limit, which one process then reaches sooner.
pub fn stops_early(tree: &Node) -> bool {
    let needs_all_rows = |node: &&Node| {
        matches!(
            node.operator(),
            Operator::Sort(_) | Operator::Group(_) | Operator::Distinct(_) | Operator::Window(_)
        )
    };
    let mut roots = exchanges_below(tree).map(|(node, _)| &node.inputs()[0]);
    roots.any(|root| matches!(root.operator(), Operator::Limit(_)) && !root.all_nodes().iter().any(needs_all_rows))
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
    // Shared rows are planned for each use, and their joins are listed once.
    let mut seen = HashSet::new();
    let describe = |node: &Node| {
        let join = (node.operator().join()).filter(|join| join.is_listed() && seen.insert(join.pointer.clone()))?;
        let right = &node.inputs()[1];
        let (strategy, how) = match right.as_exchange() {
            _ if !node.is_distributed() => (Strategy::Broadcast, "the service joined it".into()),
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
