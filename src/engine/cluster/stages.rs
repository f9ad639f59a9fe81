//! Cuts a plan into stages. Each is many tasks, and hands its rows to the next through Ballista's shuffle.
//!
//! A join with a small right side needs no shuffle: every task reads all of that side. Any other join has both
//! sides shuffled by key. Where the order of the rows is kept, a last shuffle by row number restores it.

use std::ops::Range;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::engine::join::recipe::{LEFT, RIGHT};
use crate::model::job::JoinRun;
use crate::model::plan::Plan;
use crate::model::spec::{Multiple, Strategy};

const BROADCAST_BYTES: u64 = 32 << 20;
const SLICE_BYTES: u64 = 64 << 20;
const PARTITION_BYTES: u64 = 128 << 20;
const TASKS: (u64, u64) = (2, 2048);

#[derive(Clone, Serialize, Deserialize)]
pub struct Stage {
    pub source: Source,
    /// The joins that the source's rows go through.
    pub joins: Range<usize>,
    pub sink: Sink,
    pub tasks: usize,
    /// The count of tasks of each stage that feeds it.
    pub senders: Vec<usize>,
}

impl Stage {
    pub fn name(&self) -> String {
        match self.source {
            Source::Input(input) => format!("scan {input}"),
            Source::Sides => format!("join {}", self.joins.start),
            Source::Ranges => "merge".into(),
        }
    }
}

impl Sink {
    pub fn receivers(self) -> usize {
        match self {
            Self::Side { buckets, .. } | Self::Ranges { buckets } => buckets,
            Self::Parts => 1,
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Source {
    /// Each task reads a slice of this input.
    Input(usize),
    /// The two sides of the stage's first join.
    Sides,
    /// Joined rows, in ranges of their row numbers.
    Ranges,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Sink {
    /// One side of a join, in this many buckets by its key.
    Side {
        join: usize,
        side: usize,
        buckets: usize,
    },
    Ranges {
        buckets: usize,
    },
    /// Parts of the result, in shared storage.
    Parts,
}

/// A stage and those that feed it.
pub struct Tree(pub Stage, pub Vec<Tree>);

/// Whether the tasks of a join have to know what the others matched.
fn needs_whole_left(plan: &Plan, n: usize) -> bool {
    plan.joins[n].kind.keeps_lone_right() || plan.joins[n].multiple == Multiple::Pair
}

/// Whether one task would get all rows of a join.
pub fn is_undividable(plan: &Plan) -> bool {
    (0..plan.joins.len()).any(|n| plan.joins[n].keys.is_empty() && needs_whole_left(plan, n))
}

fn is_shuffled(plan: &Plan, n: usize) -> bool {
    needs_whole_left(plan, n)
        || match plan.joins[n].strategy {
            Strategy::Auto => !plan.joins[n].keys.is_empty() && plan.inputs[n + 1].table.bytes() > BROADCAST_BYTES,
            strategy => strategy != Strategy::Broadcast,
        }
}

fn tasks(bytes: u64, each: u64) -> usize {
    bytes.div_ceil(each).clamp(TASKS.0, TASKS.1) as usize
}

fn partitions(plan: &Plan) -> usize {
    tasks(plan.input_bytes(), PARTITION_BYTES)
}

fn reading(plan: &Plan, input: usize, joins: Range<usize>, sink: Sink) -> Tree {
    let tasks = tasks(plan.inputs[input].table.bytes(), SLICE_BYTES);
    Tree(Stage { source: Source::Input(input), joins, sink, tasks, senders: Vec::new() }, Vec::new())
}

/// The stages that make the rows after the first `joins` joins.
fn joining(plan: &Plan, joins: usize, sink: Sink) -> Tree {
    let Some(join) = (0..joins).rfind(|n| is_shuffled(plan, *n)) else { return reading(plan, 0, 0..joins, sink) };
    let side = |side| Sink::Side { join, side, buckets: partitions(plan) };
    let sides = vec![joining(plan, join, side(LEFT)), reading(plan, join + 1, 0..0, side(RIGHT))];
    let senders = sides.iter().map(|side| side.0.tasks).collect();
    Tree(Stage { source: Source::Sides, joins: join..joins, sink, tasks: partitions(plan), senders }, sides)
}

pub fn cut(plan: &Plan) -> Tree {
    let joins = plan.joins.len();
    if !plan.keep_order || !(0..joins).any(|n| is_shuffled(plan, n)) {
        return joining(plan, joins, Sink::Parts);
    }
    let tasks = partitions(plan) + 1;
    let joined = joining(plan, joins, Sink::Ranges { buckets: tasks });
    Tree(
        Stage { source: Source::Ranges, joins: joins..joins, sink: Sink::Parts, tasks, senders: vec![joined.0.tasks] },
        vec![joined],
    )
}

impl Tree {
    /// How many stages and how many tasks it has.
    pub fn size(&self) -> (usize, usize) {
        self.1.iter().map(Self::size).fold((1, self.0.tasks), |sum, size| (sum.0 + size.0, sum.1 + size.1))
    }
}

/// How each join is spread over the cluster.
pub fn describe(plan: &Plan) -> Vec<JoinRun> {
    let run = |n: usize| {
        let (input, asked) = (&plan.inputs[n + 1], plan.joins[n].strategy);
        let (strategy, how) = match is_shuffled(plan, n) {
            true => (Strategy::Partitioned, format!("both sides were shuffled to {} tasks", partitions(plan))),
            false => (Strategy::Broadcast, "every task read it".into()),
        };
        let reason = format!("{} is {}; {how}", input.alias, ByteSize(input.table.bytes()));
        JoinRun { strategy: if asked == Strategy::Auto { strategy } else { asked }, reason }
    };
    (0..plan.joins.len()).map(run).collect()
}
